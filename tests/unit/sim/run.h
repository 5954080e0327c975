// Reads and runs a lab file that a test has as text.
#pragma once

#include <stdexcept>

#include "fabric/lab_file.h"
#include "sim/simulation.h"

namespace hicain::sim {

inline Result<Scenario> scenario_of(const std::string& text, const Choices& choices = {}) {
  return fabric::parse_lab_file(text, "lab.yaml").and_then([&](fabric::Topology lab) {
    return make_scenario(std::move(lab), "lab.yaml", choices);
  });
}

inline Result<Report> try_run(const std::string& text, const Choices& choices = {}) {
  return scenario_of(text, choices).and_then([](const Scenario& scenario) { return simulate(scenario); });
}

inline Report run(const std::string& text, const Choices& choices = {}) {
  Result<Report> report = try_run(text, choices);
  if (!report) throw std::runtime_error(report.error());
  return std::move(*report);
}

}  // namespace hicain::sim
