// Finds switch ports that have paused each other in a circle.
#pragma once

#include "sim/testbed.h"

namespace hicain::sim {

struct Deadlock {
  unsigned priority = 0;
  // Each has frames, and is paused by the switch of the next.
  std::vector<fabric::SwitchPort> ports;
};

// Such a circle may also come and go in a busy fabric. So where there is one this runs the testbed on for a
// while, to see that none of its queues moves. The senders should be silent by then.
std::optional<Deadlock> find_deadlock(Testbed& testbed);

}  // namespace hicain::sim
