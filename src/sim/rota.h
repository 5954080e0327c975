// The order in which a lab's devices are polled through two steps of the clock.
//
// A device may take the second step as soon as its neighbours have taken the first. A switch and its nodes
// can thus take both while they are in the processor's cache, which a large lab would flush between steps.
#pragma once

#include <vector>

#include "fabric/topology.h"

namespace hicain::sim {

struct Visit {
  // The switches count first, and then the adapters of each node in turn.
  unsigned device = 0;
  bool second_step = false;
};

// Each device has a visit for each step.
std::vector<Visit> make_rota(const fabric::Topology& lab);

}  // namespace hicain::sim
