// The performance management agent: PortCounters and PortCountersExtended.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "subnet/port.h"

namespace hicain::subnet {

class PerformanceAgent {
 public:
  // Fills in the attribute of a Get or a Set. `ports` is indexed by port number.
  wire::MadStatus answer(wire::Mad& request, std::span<const Port> ports, wire::NodeType type);

 private:
  // What each counter of each attribute read when it was last reset, by port.
  using Origins = std::array<std::array<uint64_t, 17>, 2>;
  std::vector<Origins> origins_;
};

}  // namespace hicain::subnet
