// The daemon's part in the IP network of a lab's host nodes.
#pragma once

#include <list>

#include "hicain/network.h"
#include "host/node.h"
#include "lab/network_table.h"

namespace hicain::lab {

// Gives each node its kernel's network stack in the isolated tier, and tells the nodes' programs of their
// ports. It must outlive the nodes.
class NodeNetworks {
 public:
  NodeNetworks(const LabDir& dir, runtime::EventLoop& loop, const std::vector<host::Node*>& nodes);

 private:
  class Reporter;

  struct CutConnection {
    hicain_cut_connection path;
    runtime::Fd socket;
    runtime::Watch watch;
  };

  void listen_for_cuts(const LabDir& dir);
  void take_cut_connections();
  void mend_connections();

  runtime::EventLoop& loop_;
  NetworkTable table_;
  runtime::Fd cuts_;
  runtime::Watch cuts_watch_;
  std::list<CutConnection> cut_connections_;
};

}  // namespace hicain::lab
