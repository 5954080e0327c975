// Completes a lab for the virtual clock, and reads its `sim` section.
#include "sim/scenario.h"

#include <fmt/core.h>

#include "base/quantity.h"
#include "sim/traffic_file.h"

namespace hicain::sim {
namespace {

using fabric::yaml::Field;

// Gives the delay of the shortest cable.
Duration complete_ports(fabric::Topology& lab, const Choices& choices) {
  Duration shortest = Duration::max();
  for (const fabric::SwitchPort port : lab.all_ports()) {
    switching::PortSettings& settings = lab.at(port).settings;
    if (settings.line.rate == 0) settings.line.rate = kDefaultRate;
    if (settings.line.delay == Duration{}) settings.line.delay = kDefaultDelay;
    if (choices.no_pfc) settings.qos.pfc = 0;
    if (choices.no_ecn) settings.ecn.enabled = false;
    settings.watchdog = choices.watchdog.value_or(settings.watchdog);
    if (lab.at(port).peer.index() != 0) shortest = std::min(shortest, settings.line.delay);
  }
  return shortest;
}

Duration read_step(const Field& field, Duration shortest_cable) {
  const Duration longest = std::min(shortest_cable, kUsualStep);
  if (!field) return longest;
  const Duration step = read_span(field);
  if (step == Duration{} || step > longest) {
    field.refuse(fmt::format("'step' cannot be {}; give 1ns to {}, which is {}", fabric::quote(field.text()),
                             format_duration(longest),
                             longest == kUsualStep ? "the usual step" : "the delay of the shortest cable"));
  }
  return step;
}

void check_warmup(const Field& field, const Scenario& scenario) {
  for (const FlowPlan& flow : scenario.flows) {
    const std::optional<Duration> duration = scenario.traffic[flow.traffic].duration;
    if (!duration || flow.start + *duration > scenario.warmup) return;
  }
  field.refuse("all the traffic stops within the warm-up; shorten 'warmup', or lengthen 'duration'");
}

}  // namespace

Result<Duration> parse_watchdog(std::string_view text) {
  if (const std::string word = fabric::keyword(text); word == "off" || word == "none") return Duration{};
  return parse_duration(text).and_then([](Duration time) -> Result<Duration> {
    if (time <= kMaxSpan) return time;
    return failure(fmt::format("give at most {}", format_duration(kMaxSpan)));
  });
}

Result<Scenario> make_scenario(fabric::Topology lab, const std::filesystem::path& path,
                               const Choices& choices) {
  Scenario scenario{.title = path.filename(), .lab = std::move(lab)};
  const Duration shortest_cable = complete_ports(scenario.lab, choices);
  try {
    const fabric::yaml::Fields fields({scenario.lab.sim.value.get(), "'sim'"},
                                      {"seed", "warmup warm_up", "step"});
    if (const Field seed = fields["seed"]) scenario.seed = seed.number(0, UINT64_MAX);
    scenario.seed = choices.seed.value_or(scenario.seed);
    scenario.step = read_step(fields["step"], shortest_cable);
    if (const Field warmup = fields["warmup"]) scenario.warmup = read_span(warmup);
    read_traffic({scenario.lab.traffic.value.get(), "traffic"}, scenario);
    check_warmup(fields["warmup"], scenario);
  } catch (const fabric::yaml::Mistake& mistake) {
    return failure(mistake.in_file(path));
  }
  return scenario;
}

}  // namespace hicain::sim
