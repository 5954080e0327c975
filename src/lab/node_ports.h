// The ports of a node as its guest knows them, and what shows that they work.
#pragma once

#include "fabric/topology.h"
#include "lab/process.h"

namespace hicain::lab {

struct NodePort {
  unsigned index = 0;  // Among all the ports of the node.
  fabric::SwitchPort socket;
  std::string device;
  unsigned device_port = 1;
  std::string address;
};

std::vector<NodePort> ports_of(const fabric::Topology& topology, unsigned node);

// For each node, the commands that end once it is as ready as this lab can make it by itself.
std::vector<std::vector<Arguments>> readiness_checks(const fabric::Topology& topology);

// Whether the port becomes active with no help from the user.
bool becomes_active(const fabric::Topology& topology, fabric::SwitchPort socket);

}  // namespace hicain::lab
