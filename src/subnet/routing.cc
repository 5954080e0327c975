#include "subnet/routing.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace hicain::subnet {
namespace {

constexpr size_t kFar = std::numeric_limits<size_t>::max() / 2;

void grow_trees(std::vector<ManagedSwitch>& switches) {
  for (ManagedSwitch& each : switches) each.depth = kFar;
  for (size_t root = 0; root < switches.size(); ++root) {
    if (switches[root].depth != kFar) continue;
    switches[root].depth = 0;
    switches[root].uplink = kNoPort;
    for (std::deque<size_t> queue{root}; !queue.empty(); queue.pop_front()) {
      ManagedSwitch& parent = switches[queue.front()];
      parent.root = root;
      for (const auto& [port, peer] : parent.peers) {
        ManagedSwitch& child = switches[peer.index];
        if (child.depth != kFar) continue;
        child.depth = parent.depth + 1;
        child.uplink = peer.port;
        queue.push_back(peer.index);
      }
    }
  }
}

// "Up" is towards the front of this order.
std::vector<size_t> from_the_top(const std::vector<ManagedSwitch>& switches) {
  std::vector<size_t> order(switches.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(switches[index].depth, index); });
  return order;
}

struct Ways {
  size_t hops = kFar;
  std::vector<PortNumber> ports;
};

// For each switch, the ports that lead to the target. A switch cannot tell whether a packet has already
// turned down, so one that can get there by going only down always does.
std::vector<Ways> ways_to(size_t target, const std::vector<ManagedSwitch>& switches,
                          std::span<const size_t> order) {
  std::vector<Ways> ways(switches.size());
  ways[target].hops = 0;
  const auto look = [&](size_t index, bool up) {
    Ways& best = ways[index];
    if (best.hops != kFar) return;
    for (const auto& [port, peer] : switches[index].peers) {
      const bool is_up =
          std::pair(switches[peer.index].depth, peer.index) < std::pair(switches[index].depth, index);
      const size_t hops = ways[peer.index].hops + 1;
      if (is_up != up || peer.index == index || hops > best.hops) continue;
      if (hops < best.hops) best = {.hops = hops};
      best.ports.push_back(port);
    }
  };
  std::for_each(order.rbegin(), order.rend(), [&](size_t index) { look(index, false); });
  for (const size_t index : order) look(index, true);
  return ways;
}

}  // namespace

void route_unicast(Topology& topology) {
  auto& switches = topology.switches;
  grow_trees(switches);
  const auto order = from_the_top(switches);
  for (const ManagedSwitch& each : switches) {
    each.tables().linear.clear();
    each.tables().linear_top = number(Topology::lid_of_switch(switches.size() - 1));
  }

  std::vector<std::array<size_t, kMaxPorts + 1>> loads(switches.size());
  std::vector<Ways> ways;
  size_t target = kFar;
  for (const auto& [at, port] : topology.ports) {
    if (std::exchange(target, at.index) != at.index) ways = ways_to(target, switches, order);
    for (unsigned offset = 0; offset < port.lids(); ++offset) {
      const auto lid = static_cast<wire::Lid>(number(port.lid) + offset);
      switches[target].tables().set_route(lid, at.port);
      for (size_t index = 0; index < switches.size(); ++index) {
        if (ways[index].ports.empty()) continue;
        auto& load = loads[index];
        const PortNumber out =
            std::ranges::min(ways[index].ports, {}, [&](PortNumber way) { return load[way]; });
        // Little is ever sent to a switch.
        if (at.port != 0) ++load[out];
        switches[index].tables().set_route(lid, out);
      }
    }
  }
  for (const ManagedSwitch& each : switches) write_pinned(each);
}

void write_pinned(const ManagedSwitch& owner) {
  SwitchTables& tables = owner.tables();
  for (const auto& [lid, port] : owner.pinned) {
    tables.set_route(lid, port);
    if (port != kNoPort) tables.linear_top = std::max(tables.linear_top, number(lid));
  }
}

void route_multicast(const Topology& topology, wire::Lid mlid, std::span<const Attachment> attachments) {
  const auto& switches = topology.switches;
  std::vector<PortSet> ports(switches.size());
  std::vector<size_t> beneath(switches.size());
  for (const auto& [at, receives] : attachments) {
    ports[at.index][at.port] = receives;
    for (size_t index = at.index;; index = switches[index].peers.at(switches[index].uplink).index) {
      ++beneath[index];
      if (switches[index].uplink == kNoPort) break;
    }
  }
  // A cable of the tree is needed if there are attachments on both sides of it.
  for (size_t index = 0; index < switches.size(); ++index) {
    const ManagedSwitch& child = switches[index];
    if (beneath[index] == 0 || beneath[index] == beneath[child.root]) continue;
    const SwitchPort parent = child.peers.at(child.uplink);
    ports[index].set(child.uplink);
    ports[parent.index].set(parent.port);
  }
  for (size_t index = 0; index < switches.size(); ++index)
    switches[index].tables().set_members(mlid, ports[index]);
}

}  // namespace hicain::subnet
