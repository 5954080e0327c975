// The `traffic` section of a lab file, which docs/sim.md describes.
#pragma once

#include "fabric/yaml_fields.h"
#include "sim/scenario.h"

namespace hicain::sim {

// Adds the traffic and its flows to a scenario that has its lab and seed. Throws yaml::Mistake.
void read_traffic(const fabric::yaml::Field& section, Scenario& scenario);

// A time from 0 to kMaxSpan.
Duration read_span(const fabric::yaml::Field& field);

}  // namespace hicain::sim
