// The file in which a lab tells the programs of its host nodes about their network.
#pragma once

#include <memory>

#include "fabric/topology.h"
#include "hicain/network.h"
#include "lab/lab_dir.h"

namespace hicain::lab {

class NetworkTable {
 public:
  // Every port is down until the daemon says otherwise.
  static void create(const LabDir& dir, const fabric::Topology& topology, unsigned loopback_range);

  explicit NetworkTable(const LabDir& dir);

  hicain_network* operator->() const { return mapping_.get(); }
  [[nodiscard]] hicain_network* get() const { return mapping_.get(); }
  [[nodiscard]] bool is_plain() const { return mapping_->loopback_range != 0; }
  [[nodiscard]] hicain_network_port& port(unsigned node, unsigned index) const {
    return mapping_->nodes[node - 1].ports[index];
  }

 private:
  std::shared_ptr<hicain_network> mapping_;
};

}  // namespace hicain::lab
