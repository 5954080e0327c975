// Shortest paths and the flooding tree, by breadth-first search.
#include "switch/mesh.h"

#include <algorithm>
#include <tuple>

#include "switch/switch.h"

namespace hicain::switching {

void Mesh::add(Switch& member) {
  member.enrol_in(*this);
}

void Mesh::join(const Switch& one, PortId port, const Switch& other, PortId other_port) {
  const PortId near = id_of(one.member(), port);
  const PortId far = id_of(other.member(), other_port);
  ports_[near].peer = far;
  ports_[far].peer = near;
  stale_ = true;
}

Mesh::Member Mesh::enrol(size_t ports) {
  const auto member = static_cast<Member>(nodes_.size());
  const auto first = static_cast<PortId>(ports_.size());
  for (PortId number = 0; number < ports; ++number) ports_.push_back({.member = member, .number = number});
  nodes_.push_back({.first_port = first, .end_port = static_cast<PortId>(ports_.size())});
  fdb_.resize(ports_.size());
  stale_ = true;
  return member;
}

void Mesh::set_usable(Member member, PortId port, bool usable) {
  Port& state = ports_[id_of(member, port)];
  if (std::exchange(state.usable, usable) == usable) return;
  if (state.peer != kNoPeer) {
    stale_ = true;
  } else if (!usable) {
    fdb_.forget(id_of(member, port));
  }
}

std::optional<std::span<const PortId>> Mesh::find(Member member, uint16_t vlan, const wire::Mac& mac,
                                                  Time now) {
  const auto edge = fdb_.find(vlan, mac, now);
  return edge ? std::optional(ports_towards(member, *edge)) : std::nullopt;
}

bool Mesh::carries_floods(Member member, PortId port) {
  if (stale_) start_afresh();
  const Port& state = ports_[id_of(member, port)];
  return state.peer == kNoPeer ? state.usable : state.on_tree;
}

std::vector<Fdb::Entry> Mesh::list(Member member, Time now) {
  std::vector<Fdb::Entry> entries;
  for (const Fdb::Entry& station : fdb_.list(now)) {
    for (const PortId port : ports_towards(member, station.port)) entries.emplace_back(station).port = port;
  }
  std::ranges::sort(entries, {},
                    [](const Fdb::Entry& entry) { return std::tie(entry.port, entry.vlan, entry.mac); });
  return entries;
}

std::span<const PortId> Mesh::ports_towards(Member member, PortId edge) {
  const Port& goal = ports_[edge];
  if (goal.member == member) return {&goal.number, 1};
  if (stale_) start_afresh();
  Node& node = nodes_[member];
  if (node.group_to.empty()) node.group_to.assign(nodes_.size(), kUnknown);
  uint16_t& group = node.group_to[goal.member];
  if (group == kUnknown) group = find_group(member, goal.member);
  return node.groups[group];
}

// Calls `reached` with the port by which each member is first reached.
template <typename Reached>
void Mesh::spread(Member root, std::vector<uint16_t>& distances, Reached reached) {
  std::vector<Member> order = {root};
  distances[root] = 0;
  for (size_t next = 0; next < order.size(); ++next) {
    const Member member = order[next];
    for (PortId id = nodes_[member].first_port; id < nodes_[member].end_port; ++id) {
      if (!is_live_trunk(ports_[id])) continue;
      const Member neighbour = ports_[ports_[id].peer].member;
      if (distances[neighbour] != kUnknown) continue;
      distances[neighbour] = distances[member] + 1;
      order.push_back(neighbour);
      reached(ports_[id]);
    }
  }
}

uint16_t Mesh::find_group(Member from, Member to) {
  std::vector<uint16_t>& distances = nodes_[to].distances;
  if (distances.empty()) {
    distances.assign(nodes_.size(), kUnknown);
    spread(to, distances, [](const Port& /*port*/) {});
  }
  Node& node = nodes_[from];
  std::vector<PortId> nearer;
  for (PortId id = node.first_port; id < node.end_port; ++id) {
    const Port& port = ports_[id];
    if (is_live_trunk(port) && distances[ports_[port.peer].member] < distances[from])
      nearer.push_back(port.number);
  }
  const size_t index = std::ranges::find(node.groups, nearer) - node.groups.begin();
  if (index == node.groups.size()) node.groups.push_back(std::move(nearer));
  return index;
}

void Mesh::start_afresh() {
  stale_ = false;
  for (Node& node : nodes_) node = {.first_port = node.first_port, .end_port = node.end_port};
  for (Port& port : ports_) port.on_tree = false;
  std::vector<uint16_t> distances(nodes_.size(), kUnknown);
  for (Member root = 0; root < nodes_.size(); ++root) {
    if (distances[root] != kUnknown) continue;
    spread(root, distances, [this](Port& port) { port.on_tree = ports_[port.peer].on_tree = true; });
  }
}

}  // namespace hicain::switching
