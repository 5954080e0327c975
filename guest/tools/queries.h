// What the lab asks about the state of a node.
#pragma once

#include <optional>
#include <string>

namespace hicain::agent {

// The index of the RoCEv2 GID that stands for an IPv4 address.
std::optional<unsigned> find_gid_index(const std::string& device, const std::string& address);

// Whether the device's port is active and has the address's GID.
bool port_is_ready(const std::string& device, const std::string& address);
void await_port(const std::string& device, const std::string& address);

// Waits until a TCP socket or an rdma_cm identifier listens on the port.
void await_listener(unsigned port);

}  // namespace hicain::agent
