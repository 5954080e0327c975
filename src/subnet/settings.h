// What a lab may ask of the built-in manager.
#pragma once

#include <vector>

#include "subnet/port.h"

namespace hicain::subnet {

struct Partition {
  struct Member {
    uint64_t guid = 0;  // Of a port, or of a node for all its ports. Zero is everyone.
    bool full = true;
  };

  uint16_t pkey = 0;
  std::vector<Member> members;
};

struct ManagerSettings {
  uint8_t lmc = 0;
  wire::Mtu ipoib_mtu = wire::Mtu::k2048;
  // Everyone is a full member of the default partition, unless that is listed: then the rest are limited
  // members. There is room for kPkeys - 1 others.
  std::vector<Partition> partitions;
};

}  // namespace hicain::subnet
