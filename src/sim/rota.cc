// Finds the switches that can be polled together with their nodes.
#include "sim/rota.h"

#include <algorithm>

namespace hicain::sim {
namespace {

// Those with adapters that are cabled to nothing else. No two are neighbours.
std::vector<bool> choose_hubs(const fabric::Topology& lab) {
  std::vector<bool> hubs(lab.switches.size());
  const auto is_adapter = [](const fabric::PortPlan& port) {
    return std::holds_alternative<fabric::AdapterPort>(port.peer);
  };
  const auto is_shared = [&](const fabric::PortPlan& port) {
    if (const auto* other = std::get_if<fabric::SwitchPort>(&port.peer)) return bool{hubs[other->owner]};
    const auto* end = std::get_if<fabric::AdapterPort>(&port.peer);
    return end != nullptr && lab.nodes[end->node - 1].adapters[end->adapter].size() > 1;
  };
  for (size_t owner = 0; owner < hubs.size(); ++owner) {
    const std::vector<fabric::PortPlan>& ports = lab.switches[owner].ports;
    hubs[owner] = std::ranges::any_of(ports, is_adapter) && std::ranges::none_of(ports, is_shared);
  }
  return hubs;
}

}  // namespace

std::vector<Visit> make_rota(const fabric::Topology& lab) {
  const std::vector<bool> hubs = choose_hubs(lab);
  std::vector<Visit> rota;
  const auto add_other_switches = [&](bool second_step) {
    for (unsigned owner = 0; owner < hubs.size(); ++owner) {
      if (!hubs[owner]) rota.push_back({owner, second_step});
    }
  };

  add_other_switches(false);
  std::vector<std::vector<Visit>> round_hub(hubs.size());
  unsigned device = hubs.size();
  for (const fabric::NodePlan& node : lab.nodes) {
    for (const std::vector<fabric::SwitchPort>& sockets : node.adapters) {
      const unsigned owner = sockets.front().owner;
      std::vector<Visit>& visits = hubs[owner] ? round_hub[owner] : rota;
      visits.insert(visits.end(), {{device, false}, {device, true}});
      ++device;
    }
  }
  for (unsigned owner = 0; owner < hubs.size(); ++owner) {
    if (!hubs[owner]) continue;
    rota.push_back({owner, false});
    rota.insert(rota.end(), round_hub[owner].begin(), round_hub[owner].end());
    rota.push_back({owner, true});
  }
  add_other_switches(true);
  return rota;
}

}  // namespace hicain::sim
