// The ports of a node as its programs know them, and what shows that they work.
#pragma once

#include "fabric/topology.h"

namespace hicain::lab {

struct NodePort {
  unsigned index = 0;  // Among all the ports of the node.
  fabric::SwitchPort socket;
  std::string device;
  unsigned device_port = 1;
  std::string address;

  // As `hicain-agent` takes it.
  [[nodiscard]] std::string name() const { return device + ':' + std::to_string(device_port); }
};

std::vector<NodePort> ports_of(const fabric::Topology& topology, unsigned node);

bool is_host_node(const fabric::Topology& topology, unsigned node);
std::vector<unsigned> host_nodes_of(const fabric::Topology& topology);

// How far this lab can bring a port by itself.
struct PortGoal {
  enum class Level { kLinkUp, kActive, kAddressed };

  unsigned node = 0;
  NodePort port;
  Level level = Level::kLinkUp;
  std::string peer;  // If set, an address that must answer it.
};

// Ports that stay down have none.
std::vector<PortGoal> port_goals(const fabric::Topology& topology);

// Whether the port becomes active with no help from the user.
bool becomes_active(const fabric::Topology& topology, fabric::SwitchPort socket);

}  // namespace hicain::lab
