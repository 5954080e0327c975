// Names the parts of a lab, finds them by name, and keeps the rules on link layers.
#include "fabric/topology.h"

#include <algorithm>

#include <fmt/core.h>

namespace hicain::fabric {
namespace {

std::string span_of(std::string_view prefix, size_t first, size_t count) {
  if (count == 1) return fmt::format("only {}{}", prefix, first);
  return fmt::format("{0}{1} to {0}{2}", prefix, first, first + count - 1);
}

}  // namespace

SwitchPort Topology::socket_of(AdapterPort port) const {
  return nodes[port.node - 1].adapters[port.adapter][port.port - 1];
}

std::vector<SwitchPort> Topology::all_ports() const {
  std::vector<SwitchPort> ports;
  for (unsigned owner = 0; owner < switches.size(); ++owner) {
    for (unsigned port = 0; port < switches[owner].ports.size(); ++port) ports.push_back({owner, port});
  }
  return ports;
}

size_t Topology::switch_count() const {
  return std::ranges::partition_point(switches, [](const SwitchPlan& each) { return !each.is_wire; }) -
         switches.begin();
}

std::optional<SwitchPort> Topology::far_end(SwitchPort port) const {
  if (switches[port.owner].is_wire) return SwitchPort{port.owner, 1 - port.port};
  const auto* peer = std::get_if<SwitchPort>(&at(port).peer);
  return peer == nullptr ? std::nullopt : std::optional(*peer);
}

std::string Topology::name_of(SwitchPort port) const {
  return port.owner == 0 && switch_count() == 1 ? std::to_string(port.port) : full_name_of(port);
}

std::string Topology::full_name_of(SwitchPort port) const {
  return fmt::format("{}:{}", switches[port.owner].name, port.port);
}

std::string Topology::socket_name(SwitchPort port) const {
  return fmt::format("{}port_{}", port.owner == 0 ? "" : switches[port.owner].name + '.', port.port);
}

std::string Topology::name_of(AdapterPort port) const {
  const auto& adapters = nodes[port.node - 1].adapters;
  std::string name = fmt::format("node{}", port.node);
  if (adapters.size() > 1) name += fmt::format("/{}", port.adapter);
  if (adapters[port.adapter].size() > 1) name += fmt::format(":{}", port.port);
  return name;
}

Result<unsigned> Topology::find_switch(std::string_view name) const {
  if (switches.empty()) return failure("the lab has no switch; add one under 'switches'");
  if (name.empty() && switch_count() <= 1) return 0;
  const auto found = std::ranges::find(switches, lower_case(name), &SwitchPlan::name);
  if (found != switches.end()) return found - switches.begin();

  std::vector<std::string> names;
  names.reserve(switches.size());
  for (const SwitchPlan& each : switches) names.push_back(each.name);
  if (name.empty()) {
    return failure(fmt::format("the lab has several switches, so name one; {}", suggest({}, names)));
  }
  return failure(fmt::format("there is no switch {}; {}", quote(name), suggest(name, names)));
}

Result<AdapterPort> Topology::find_adapter_port(const PortName& name) const {
  const AdapterPort port{.node = parse_node_name(name.owner).value_or(0),
                         .adapter = name.adapter.value_or(0),
                         .port = name.port.value_or(1)};
  if (port.node < 1 || port.node > nodes.size()) {
    return failure(fmt::format("there is no node {}; the lab has {}", quote(name.owner),
                               span_of("node", 1, nodes.size())));
  }
  const auto& adapters = nodes[port.node - 1].adapters;
  if (port.adapter >= adapters.size()) {
    return failure(fmt::format("{} has no adapter {}; it has {}", name.owner, port.adapter,
                               span_of("adapter ", 0, adapters.size())));
  }
  if (port.port < 1 || port.port > adapters[port.adapter].size()) {
    return failure(fmt::format("adapter {} of {} has no port {}; it has {}", port.adapter, name.owner,
                               port.port, span_of("port ", 1, adapters[port.adapter].size())));
  }
  return port;
}

Result<SwitchPort> Topology::find_port(std::string_view text) const {
  const auto refuse = [&](std::string_view why) {
    return failure(fmt::format("there is no port {}; {}", quote(text), why));
  };
  const auto name = parse_port_name(text);
  if (!name) return failure(name.error());

  if (const auto node = parse_node_name(name->owner)) {
    // An adapter that is started by hand on a spare port_N.sock is node N+1.
    const bool spare = *node > nodes.size() && switch_count() == 1 && *node <= switches[0].ports.size() &&
                       std::holds_alternative<std::monostate>(switches[0].ports[*node - 1].peer);
    if (spare && !name->adapter && !name->port) return SwitchPort{0, *node - 1};
    const auto port = find_adapter_port(*name);
    if (!port) return refuse(port.error());
    return socket_of(*port);
  }

  const auto owner = find_switch(name->owner);
  if (!owner && !name->port) return refuse("give a number, SWITCH:number or a node's name");
  if (!owner) return refuse(owner.error());
  const SwitchPlan& plan = switches[*owner];
  if (!name->port || *name->port >= plan.ports.size()) {
    const std::string prefix = name->owner.empty() ? "" : plan.name + ':';
    return refuse(fmt::format("give a number from {0}0 to {0}{1}", prefix, plan.ports.size() - 1));
  }
  return SwitchPort{*owner, *name->port};
}

std::optional<std::vector<SwitchPort>> Topology::find_port_group(std::string_view text) const {
  const std::string name = lower_case(text);
  const auto found = std::ranges::find(switches, name, &SwitchPlan::name);
  if (found == switches.end()) return name == "all" ? std::optional(all_ports()) : std::nullopt;
  std::vector<SwitchPort> ports = all_ports();
  std::erase_if(ports, [&](SwitchPort port) { return &switches[port.owner] != &*found; });
  return ports;
}

Result<Route> Topology::find_route(const std::string& switch_name, const std::string& port_name) const {
  Route route;
  if (!switch_name.empty() || port_name.empty()) {
    const auto owner = find_switch(switch_name);
    if (!owner) return failure(owner.error());
    route.owner = *owner;
  }
  if (!port_name.empty()) {
    const bool bare = !switch_name.empty() && parse_number(port_name);
    const auto port = find_port(bare ? switch_name + ':' + port_name : port_name);
    if (!port) return failure(port.error());
    if (!switch_name.empty() && port->owner != route.owner) {
      return failure(fmt::format("{} is on {}; give a port of {}", quote(port_name),
                                 switches[port->owner].name, switches[route.owner].name));
    }
    if (auto allowed = check_infiniband(*port); !allowed) return failure(allowed.error());
    route = {port->owner, port->port};
  }
  if (switches[route.owner].is_wire) {
    return failure("a cable between two adapters has no forwarding table; name a switch");
  }
  return route;
}

Result<> Topology::set_mode(SwitchPort port, LinkMode mode) {
  const SwitchPort other = far_end(port).value_or(port);
  if (mode == LinkMode::kInfiniBand) {
    for (const SwitchPort end : {port, other}) {
      if (auto allowed = check_infiniband(end); !allowed) return allowed;
    }
  }
  at(port).mode = at(other).mode = mode;
  return {};
}

Result<> Topology::check_infiniband(SwitchPort port) const {
  if (port.port >= kMaxInfiniBandPorts) {
    return failure(
        fmt::format("port {} cannot be InfiniBand, which has {} ports on a switch; use several switches",
                    name_of(port), kMaxInfiniBandPorts));
  }
  const auto* peer = std::get_if<AdapterPort>(&at(port).peer);
  if (peer != nullptr && nodes[peer->node - 1].foreign) {
    return failure(fmt::format(
        "node{} is foreign, and Soft-RoCE cannot use InfiniBand; keep its port ethernet", peer->node));
  }
  return {};
}

void Topology::configure(SwitchPort port, const switching::PortSettings& settings) {
  at(port).settings = settings;
  if (const auto other = far_end(port)) at(*other).settings.line = settings.line;
}

}  // namespace hicain::fabric
