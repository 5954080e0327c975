// What the lab asks about the state of a node.
#pragma once

#include <optional>
#include <string>

namespace hicain::agent {

// A `device` here is "hicain_ib0" for its first port, or "hicain_ib0:2".

// The index of the RoCEv2 GID that stands for an IPv4 address. On InfiniBand it is 0.
std::optional<unsigned> find_gid_index(const std::string& device, const std::string& address);

// Whether the device's port is active and has the address: as a GID, or on an IPoIB interface that runs.
bool port_is_ready(const std::string& device, const std::string& address);
void await_port(const std::string& device, const std::string& address);
// Waits until a file of the port in sysfs, such as "state", ends in that word.
void await_state(const std::string& device, const std::string& file, const std::string& value);

// Waits until a TCP socket or an rdma_cm identifier listens on the port.
void await_listener(unsigned port);

}  // namespace hicain::agent
