// Runs a scenario to its end. This does no I/O and reads no clock.
#pragma once

#include <functional>

#include "sim/report.h"
#include "sim/scenario.h"

namespace hicain::sim {

struct Progress {
  Duration time{};
  uint64_t hops = 0;
  double fraction = 0;  // Of the traffic that is done.
};

// Is called as the traffic starts, and then after every few hundredths of a second of work. False ends the
// run.
using Watcher = std::function<bool(const Progress&)>;

// A run whose traffic cannot finish ends by itself, with a report that says why.
Result<Report> simulate(const Scenario& scenario, const Watcher& watcher = {});

}  // namespace hicain::sim
