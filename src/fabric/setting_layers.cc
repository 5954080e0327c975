// Keeps the rate and the delay the same at both ends of every cable.
#include "fabric/setting_layers.h"

#include <fmt/core.h>

#include "fabric/port_settings.h"

namespace hicain::fabric {

using switching::PortSettings;

void SettingLayers::add_lab_and_switches(const yaml::Fields& lab, std::optional<BitRate> rate,
                                         const std::vector<SwitchWish>& switches) {
  PortSettings usual;
  read_port_settings(lab, usual);
  usual.line.rate = rate.value_or(usual.line.rate);
  switching::BufferSettings buffer;
  read_buffer(lab["buffer"], buffer);

  for (size_t owner = 0; owner < lab_.switches.size(); ++owner) {
    SwitchPlan& plan = lab_.switches[owner];
    PortSettings settings = usual;
    if (!plan.is_wire) plan.buffer = buffer;
    if (!plan.is_wire && switches[owner].settings) {
      read_port_settings(*switches[owner].settings, settings);
      read_buffer((*switches[owner].settings)["buffer"], plan.buffer);
    }
    for (PortPlan& port : plan.ports) port.settings = settings;
  }
  negotiate_lines(switches);
}

// What one switch names holds against the lab's. If both do, the cable is as slow as either makes it.
void SettingLayers::negotiate_lines(const std::vector<SwitchWish>& switches) {
  for (const SwitchPort port : lab_.all_ports()) {
    const auto* other = std::get_if<SwitchPort>(&lab_.at(port).peer);
    if (other == nullptr) continue;
    const auto names = [&](SwitchPort end, const char* key) {
      return switches[end.owner].settings && (*switches[end.owner].settings)[key];
    };
    Line& ours = lab_.at(port).settings.line;
    const Line& theirs = lab_.at(*other).settings.line;
    const bool slower = theirs.rate != 0 && (ours.rate == 0 || theirs.rate < ours.rate);
    if (names(*other, "rate") && (!names(port, "rate") || slower)) ours.rate = theirs.rate;
    if (names(*other, "delay") && (!names(port, "delay") || theirs.delay > ours.delay))
      ours.delay = theirs.delay;
  }
}

void SettingLayers::add_cable(SwitchPort end, const yaml::Fields& fields) {
  read_port_settings(fields, lab_.at(end).settings);
  if (const auto other = lab_.far_end(end)) read_port_settings(fields, lab_.at(*other).settings);
}

void SettingLayers::add_port(SwitchPort port, const yaml::Fields& fields) {
  const Line before = lab_.at(port).settings.line;
  PortSettings settings = lab_.at(port).settings;
  read_port_settings(fields, settings);
  if (const auto other = ports_.find(lab_.far_end(port).value_or(port)); other != ports_.end()) {
    for (const auto& [key, changed] : {std::pair{"rate", settings.line.rate != before.rate},
                                       {"delay", settings.line.delay != before.delay}}) {
      if (!changed || !other->second[key]) continue;
      fields[key].refuse(
          fmt::format("line {} gives the other end of this cable another {}; keep one of the two",
                      other->second[key].line(), key));
    }
  }
  lab_.configure(port, settings);
  ports_.emplace(port, fields);
}

}  // namespace hicain::fabric
