// The isolated tier: a user namespace for the lab, and network and UTS namespaces for each host node.
#pragma once

#include <vector>

#include "lab/lab_dir.h"
#include "lab/poller.h"

namespace hicain::lab {

// Keeps the namespaces alive, and hands them to whoever connects to a node's socket.
class LabNamespaces {
 public:
  // Tries every step that a node will need, and throws with the first that this machine refuses.
  LabNamespaces(const LabDir& dir, const std::vector<unsigned>& nodes);

  void watch(Poller& poller);

 private:
  struct Node {
    runtime::Fd network;
    runtime::Fd uts;
    runtime::Fd listener;
  };

  runtime::Fd user_;
  runtime::Fd mounts_;  // The machine's, from which each command's own are made.
  std::vector<Node> nodes_;
};

// For a process with one thread. It may be on another node of the lab already.
void join_node_network(const LabDir& dir, unsigned node);
// Joins all the node's namespaces, sees its files, and lets the next program manage its network.
void join_node(const LabDir& dir, unsigned node);

}  // namespace hicain::lab
