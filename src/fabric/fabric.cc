// Builds a lab's devices, and runs them: forward while there is work, poll briefly, then sleep.
#include "fabric/fabric.h"

#include <algorithm>

#include <fmt/core.h>

#include "fabric/log.h"
#include "pci/identity.h"
#include "runtime/idle_policy.h"

namespace hicain::fabric {
namespace {

// How often a loop that is awake looks at its descriptors. Frames in shared memory need no such look.
constexpr Duration kEpollInterval = std::chrono::microseconds(250);
constexpr Duration kEpollIntervalForFrames = std::chrono::microseconds(5);

subnet::ManagerSettings manager_settings(const Topology& lab) {
  subnet::ManagerSettings settings{
      .lmc = static_cast<uint8_t>(lab.subnet.lmc),
      .ipoib_mtu = lab.subnet.broadcast_mtu == 4096 ? wire::Mtu::k4096 : wire::Mtu::k2048};
  for (const PartitionPlan& plan : lab.subnet.partitions) {
    subnet::Partition& partition = settings.partitions.emplace_back(subnet::Partition{.pkey = plan.pkey});
    for (const bool full : {true, false}) {
      for (const unsigned node : full ? plan.full : plan.limited) {
        for (unsigned adapter = 0; adapter < lab.nodes[node - 1].adapters.size(); ++adapter) {
          partition.members.push_back({.guid = pci::identity_of_node(node, adapter).guid, .full = full});
        }
      }
    }
  }
  return settings;
}

}  // namespace

Fabric::Box::Box(const SwitchPlan& plan, unsigned index)
    : core(
          plan.ports.size(),
          {.guid = switching::Switch::guid_of(index), .description = plan.name, .plain_wire = plan.is_wire}) {
}

Fabric::Fabric(runtime::EventLoop& loop, Topology topology)
    : loop_(loop), topology_(std::move(topology)), manager_(manager_settings(topology_)) {
  for (const SwitchPlan& plan : topology_.switches) boxes_.emplace_back(plan, boxes_.size());
  const std::vector<SwitchPort> all = topology_.all_ports();
  for (const SwitchPort where : all) {
    const PortPlan& plan = topology_.at(where);
    Port& added =
        boxes_[where.owner].ports.emplace_back(where.port, topology_.name_of(where), core(where.owner), loop);
    added.set_mode(plan.mode);
    added.set_enabled(!plan.down);
    added.set_faults(plan.faults);
  }
  for (const SwitchPort where : all) {
    if (const auto other = topology_.far_end(where); other && where < *other) {
      port(where).pair_with(port(*other));
    }
  }

  if (!topology_.subnet.manager) manager_.disable();
  for (unsigned owner = 0; owner < topology_.switch_count(); ++owner) {
    manager_.add_switch(core(owner).control_port());
    for (const auto& [dlid, egress] : topology_.switches[owner].lft) {
      manager_.pin_route(owner, wire::Lid{dlid}, to_port_number(egress));
    }
  }
}

Result<> Fabric::listen(const RunDir& dir) {
  for (const SwitchPort where : topology_.all_ports()) {
    if (auto listening = port(where).listen(dir, topology_.socket_name(where)); !listening) return listening;
  }
  return {};
}

Result<> Fabric::set_mode(SwitchPort where, LinkMode mode) {
  if (topology_.at(where).mode == mode) return {};
  Port& near = port(where);
  Port& far = port(topology_.far_end(where).value_or(where));
  for (const Port* end : {&near, &far}) {
    if (end->client() != Port::Client::kTap) continue;
    return failure(fmt::format("a tap carries only Ethernet; run `port detach {}` first", end->name()));
  }
  if (auto allowed = topology_.set_mode(where, mode); !allowed) return allowed;
  log_info(fmt::format("port {}: set to {}", near.name(), link_mode_name(mode)));
  near.set_mode(mode);
  return {};
}

Topology Fabric::running_topology() {
  Topology lab = topology_;
  for (const SwitchPort where : lab.all_ports()) {
    lab.at(where).down = !port(where).enabled();
    lab.at(where).faults = port(where).faults();
  }
  // One that has stood down for opensm is still switched on.
  lab.subnet.manager = manager_.state() != subnet::ManagerState::kDisabled;
  for (unsigned owner = 0; owner < lab.switch_count(); ++owner) {
    auto& lft = lab.switches[owner].lft;
    lft.clear();
    for (const auto& [dlid, egress] : manager_.pinned_routes(owner)) {
      lft[number(dlid)] = egress == subnet::kNoPort ? std::nullopt : std::optional(egress - 1U);
    }
  }
  return lab;
}

std::map<SwitchPort, subnet::EndPort> Fabric::managed_ports() const {
  std::map<SwitchPort, subnet::EndPort> ports;
  for (const subnet::EndPort& end : manager_.ports()) {
    ports[{static_cast<unsigned>(end.at.index), end.at.port - 1U}] = end;
  }
  return ports;
}

void Fabric::run() {
  runtime::request_short_slice();
  runtime::IdlePolicy idle;
  Time last_epoll;
  bool worked = false;
  while (!stopped_) {
    const Time now = runtime::now();
    if (worked) idle.worked(now);
    const auto outcome = step(now);
    worked = outcome.worked;
    if (!worked && !idle.keep_polling(now)) {
      sleep(outcome.deadline);
      last_epoll = runtime::now();
    } else if (now - last_epoll >= epoll_interval_) {
      loop_.poll();
      last_epoll = now;
    }
  }
}

Fabric::Outcome Fabric::step(Time now) {
  Outcome total;
  const auto add = [&total](const auto& outcome) {
    total.worked |= outcome.worked;
    total.deadline = std::min(total.deadline, outcome.deadline);
  };
  for (Port* port : connected_) {
    port->wake_if_overdue(now);
    total.worked |= port->advance_faults(now);
  }
  bool links_changed = false;
  for (Box& box : boxes_) {
    const auto outcome = box.core.poll(now);
    add(outcome);
    links_changed |= outcome.links_changed;
  }
  if (links_changed) survey_ports();
  total.worked |= links_changed;
  add(manager_.poll(now));
  return total;
}

void Fabric::survey_ports() {
  connected_.clear();
  epoll_interval_ = kEpollInterval;
  for (Box& box : boxes_) {
    for (const switching::PortId id : box.core.take_retrains()) box.ports[id].retrain();
    for (Port& port : box.ports) {
      port.check_link();
      if (port.client() == Port::Client::kNone) continue;
      connected_.push_back(&port);
      if (port.client() != Port::Client::kAdapter && port.client() != Port::Client::kSwitch) {
        epoll_interval_ = kEpollIntervalForFrames;
      }
    }
  }
}

void Fabric::sleep(Time deadline) {
  const bool stood_down = manager_.state() == subnet::ManagerState::kStoodDown;
  if (stood_down && !manager_stood_down_) log_info("the built-in subnet manager has stood down for another");
  manager_stood_down_ = stood_down;

  bool quiet = true;
  for (Port* port : connected_) {
    quiet = quiet && port->prepare_sleep();
    deadline = std::min(deadline, port->deadline());
  }
  const auto ready = loop_.wait(quiet ? deadline : Time{});
  for (Port* port : connected_) port->end_sleep();
  loop_.dispatch(ready);
}

}  // namespace hicain::fabric
