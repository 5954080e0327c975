// What the lab and users' scripts ask about the state of a node, from inside it. The guest's agent compiles
// this too.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lab/process.h"

namespace hicain::lab {

inline constexpr const char* kQueryUsage = R"(usage: hicain-agent await-port DEVICE[:PORT] ADDRESS [PEER]
       hicain-agent await-state DEVICE[:PORT] state|phys_state|link_layer VALUE
       hicain-agent await-listener PORT
       hicain-agent clock
)";

// What differs between the kinds of node.
struct NodeView {
  // Whether a listener on this address, in the hexadecimal of /proc/net/tcp, is the node's.
  std::function<bool(const std::string& address)> owns_address;
  std::function<bool(unsigned port)> rdma_cm_listens;
  std::function<void(const std::string& peer)> await_answer;
};

// `words` are those of the usage, after the program's name. False if they are none of these.
bool answer_query(const Arguments& words, const NodeView& node);

struct InterfaceAddress {
  std::string interface;
  std::string address;
  unsigned prefix = 0;
  bool running = false;  // The interface is up and has a carrier.
};

std::vector<InterfaceAddress> ipv4_addresses();

// A `device` here is "hicain_ib0" for its first port, or "hicain_ib0:2".

// The index of the RoCEv2 GID that stands for an IPv4 address. On InfiniBand it is 0.
std::optional<unsigned> find_gid_index(const std::string& device, const std::string& address,
                                       const std::filesystem::path& root = "/");
// Whether the device's port is active and has the address: as a GID, or on an IPoIB interface that runs.
bool port_is_ready(const std::string& device, const std::string& address);

// A command that ends once the address answers.
Arguments ping_command(const std::string& address);

}  // namespace hicain::lab
