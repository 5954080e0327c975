// Ports that the file names are taken first, so the order of its lines never makes a clash.
#include "fabric/cabling.h"

#include <algorithm>

#include <fmt/core.h>

#include "fabric/yaml_tree.h"

namespace hicain::fabric {

using yaml::checked;
using yaml::Mistake;

std::vector<SwitchPort> Cabling::connect(std::vector<CableWish> cables) {
  std::vector<std::array<End, 2>> ends;
  ends.reserve(cables.size());
  for (const CableWish& cable : cables) {
    ends.push_back(
        {claim_named_port(cable.ends[0], cable.line), claim_named_port(cable.ends[1], cable.line)});
  }
  choose_adapter_ports(cables, ends);

  // On a lab's only switch, node K is on port K-1 if it can be.
  for (auto& pair : ends) {
    for (const size_t side : {0, 1}) {
      const auto* node = std::get_if<AdapterPort>(&pair[side]);
      if (switches_.size() != 1 || node == nullptr || pair[1 - side] != End{}) continue;
      const SwitchPort usual{0, node->node - 1};
      if (usual.port >= switches_[0].ports.value_or(kMaxSwitchPorts) || claims_.contains(usual)) continue;
      claim(pair[1 - side] = usual, cables[&pair - ends.data()].line);
    }
  }

  std::vector<SwitchPort> ports;
  for (size_t i = 0; i < cables.size(); ++i) {
    const CableWish& cable = cables[i];
    for (const size_t side : {0, 1}) {
      if (ends[i][side] != End{}) continue;
      ends[i][side] =
          claim_free_switch_port(checked(cable.line, lab_.find_switch(cable.ends[side].owner)), cable.line);
    }
    const SwitchPort port = ports.emplace_back(join(ends[i][0], ends[i][1], cable.line));
    if (cable.mode) wish_mode(port, *cable.mode);
  }
  for (unsigned node = 1; node <= lab_.nodes.size(); ++node) {
    while (const auto loose = claim_free_adapter_port(node, {})) join(*loose, {}, 0);
  }
  for (unsigned owner = 0; owner < switches_.size(); ++owner) {
    const SwitchWish& wish = switches_[owner];
    resize(owner, wish.ports.value_or(wish.least_ports), wish.line);
  }
  return ports;
}

// Gives nothing if the name leaves the port open.
Cabling::End Cabling::claim_named_port(const PortName& name, unsigned line) {
  End end;
  if (parse_node_name(name.owner)) {
    end = checked(line, lab_.find_adapter_port(name));
  } else {
    end = SwitchPort{checked(line, lab_.find_switch(name.owner)), name.port.value_or(0)};
  }
  if (!name.port) return {};
  claim(end, line);
  return end;
}

void Cabling::choose_adapter_ports(std::vector<CableWish>& cables, std::vector<std::array<End, 2>>& ends) {
  std::set<unsigned> cabled;
  // Those that name an adapter choose before those that name only a node.
  for (const bool names_adapter : {true, false}) {
    for (size_t i = 0; i < cables.size() * 2; ++i) {
      const PortName& name = cables[i / 2].ends[i % 2];
      const auto node = parse_node_name(name.owner);
      if (node) cabled.insert(*node);
      if (!node || name.port || name.adapter.has_value() != names_adapter) continue;
      const auto port = claim_free_adapter_port(*node, name.adapter);
      if (!port) {
        throw Mistake(cables[i / 2].line,
                      fmt::format("{0} has no free port for this cable; give it more, as in "
                                  "'nodes: {{{0}: {{ports: 2}}}}' or with 'adapters'",
                                  name.owner));
      }
      ends[i / 2][i % 2] = *port;
    }
  }
  for (unsigned node = 1; node <= lab_.nodes.size(); ++node) {
    if (switches_.size() == 1) {
      while (const auto port = claim_free_adapter_port(node, {})) {
        cables.push_back({.line = switches_[0].line});
        ends.push_back({*port, {}});
      }
    } else if (!cabled.contains(node)) {
      throw Mistake(cables.empty() ? 0 : cables.back().line,
                    fmt::format("node{0} has no cable; add '- node{0} -- {1}' under 'links'", node,
                                switches_.empty() ? "OTHER_NODE" : lab_.switches[0].name));
    }
  }
}

std::optional<AdapterPort> Cabling::claim_free_adapter_port(unsigned node, std::optional<unsigned> adapter) {
  const auto& adapters = lab_.nodes[node - 1].adapters;
  for (unsigned each = 0; each < adapters.size(); ++each) {
    for (unsigned number = 1; number <= adapters[each].size() && adapter.value_or(each) == each; ++number) {
      const AdapterPort port{node, each, number};
      if (claims_.emplace(port, 0).second) return port;
    }
  }
  return std::nullopt;
}

SwitchPort Cabling::claim_free_switch_port(unsigned owner, unsigned line) {
  SwitchPort port{owner, next_free_[owner]};
  while (claims_.contains(port)) ++port.port;
  next_free_[owner] = port.port + 1;
  claim(port, line);
  return port;
}

void Cabling::claim(const End& end, unsigned line) {
  const auto* port = std::get_if<SwitchPort>(&end);
  if (const auto [earlier, fresh] = claims_.emplace(end, line); !fresh) {
    throw Mistake(line, fmt::format("{} has a cable already, from line {}; choose another port",
                                    port != nullptr ? lab_.full_name_of(*port)
                                                    : lab_.name_of(std::get<AdapterPort>(end)),
                                    earlier->second));
  }
  if (port == nullptr) return;
  const unsigned limit = switches_[port->owner].ports.value_or(kMaxSwitchPorts);
  if (port->port >= limit) {
    throw Mistake(line, fmt::format("a cable needs {}, but the switch has ports 0 to {}; {}",
                                    lab_.full_name_of(*port), limit - 1,
                                    limit < kMaxSwitchPorts ? "give it more ports" : "use several switches"));
  }
  resize(port->owner, port->port + 1, line);
}

void Cabling::resize(unsigned owner, size_t ports, unsigned line) {
  std::vector<PortPlan>& plans = lab_.switches[owner].ports;
  if (ports <= plans.size()) return;
  lab_ports_ += ports - plans.size();
  if (lab_ports_ > kMaxLabPorts) {
    throw Mistake(line, fmt::format("the lab has over {} ports; give its switches fewer", kMaxLabPorts));
  }
  plans.resize(ports);
}

// Returns one of the daemon's ports on the cable.
SwitchPort Cabling::join(End first, End second, unsigned line) {
  if (std::holds_alternative<SwitchPort>(second)) std::swap(first, second);
  if (const auto* port = std::get_if<SwitchPort>(&first)) {
    plug(*port, second);
    if (const auto* other = std::get_if<SwitchPort>(&second)) {
      if (other->owner == port->owner) {
        throw Mistake(line, fmt::format("both ends are on {}; join two different switches",
                                        lab_.switches[port->owner].name));
      }
      plug(*other, first);
    }
    return *port;
  }
  const auto wire = static_cast<unsigned>(lab_.switches.size());
  lab_.switches.push_back({.name = fmt::format("wire{}", wire - switches_.size() + 1), .is_wire = true});
  resize(wire, 2, line);
  plug({wire, 0}, first);
  plug({wire, 1}, second);
  return {wire, 0};
}

void Cabling::plug(SwitchPort port, const End& peer) {
  lab_.at(port).peer = peer;
  if (const auto* adapter = std::get_if<AdapterPort>(&peer)) {
    lab_.nodes[adapter->node - 1].adapters[adapter->adapter][adapter->port - 1] = port;
  }
}

void Cabling::wish_mode(SwitchPort port, ModeWish wish) {
  for (const SwitchPort end : {port, lab_.far_end(port).value_or(port)}) {
    const ModeWish& earlier = modes_.emplace(end, wish).first->second;
    if (earlier.mode == wish.mode) continue;
    throw Mistake(wish.line,
                  fmt::format("this makes a cable {}, but line {} makes it {}; give both ends one link layer",
                              link_mode_name(wish.mode), earlier.line, link_mode_name(earlier.mode)));
  }
}

ModeWish Cabling::mode_of(SwitchPort port, ModeWish lab_mode) const {
  if (const auto wish = modes_.find(port); wish != modes_.end()) return wish->second;
  if (lab_.switches[port.owner].is_wire) return lab_mode;
  const SwitchPort other = lab_.far_end(port).value_or(port);
  const auto& ours = switches_[port.owner].mode;
  const auto& theirs = switches_[other.owner].mode;
  if (ours && theirs && ours->mode != theirs->mode) {
    throw Mistake(claims_.at(port),
                  fmt::format("{} and {} have different link layers; give this cable a 'mode'",
                              lab_.switches[port.owner].name, lab_.switches[other.owner].name));
  }
  return ours.value_or(theirs.value_or(lab_mode));
}

void Cabling::settle_modes(ModeWish lab_mode) {
  for (const SwitchPort port : lab_.all_ports()) {
    const ModeWish wish = mode_of(port, lab_mode);
    lab_.at(port).mode = wish.mode;
    if (wish.mode == LinkMode::kInfiniBand) checked(wish.line, lab_.check_infiniband(port));
  }
}

}  // namespace hicain::fabric
