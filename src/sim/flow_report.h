// The rates and completion times of flows.
#pragma once

#include "sim/traffic.h"

namespace hicain::sim {

// Adds the flows and the traffic entries to a report that has its `time` and `warmup`.
void report_flows(const Scenario& scenario, const Traffic& traffic, Report& report);

}  // namespace hicain::sim
