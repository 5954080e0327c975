// A sweep: it gives LIDs and partitions to the ports that have been found, and routes the whole subnet.
#include <algorithm>

#include "subnet/manager.h"
#include "subnet/routing.h"

namespace hicain::subnet {

using namespace wire;

namespace {

// Far from the LIDs of numbered nodes, which may come later.
constexpr size_t kFirstSpareLid = 0x4000;

Attribute default_pkeys() {
  Attribute table;
  table.set(pkey_table::kPkey, kDefaultPkey);
  return table;
}

}  // namespace

void Manager::sweep(Time now) {
  ++sweeps_;
  for (size_t index = 0; index < topology_.switches.size(); ++index) configure_switch(index, now);
  for (auto& [at, neighbour] : neighbours_) {
    if (neighbour.step() != Neighbour::Step::kKnown) continue;
    if (neighbour.is_switch()) {
      admit_switch(neighbour.port(), now);
    } else {
      admit_adapter(neighbour, now);
    }
  }
  route_unicast(topology_);
  administrator_->route_groups();
  needs_sweep_ = false;
  has_swept_ = true;
}

void Manager::configure_switch(size_t index, Time now) {
  ManagedSwitch& owner = topology_.switches[index];
  owner.peers.clear();
  const SwitchPort own{.index = index};
  if (topology_.ports.contains(own)) return;
  const Lid lid = Topology::lid_of_switch(index);
  owner.write(port_info::kId, 0, addressed(owner.read(port_info::kId), lid, 0), now);
  owner.write(pkey_table::kId, 0, default_pkeys(), now);
  owner.tables().sl_to_vl.clear();
  topology_.ports[own] = {.at = own,
                          .lid = lid,
                          .node_info = owner.read(node_info::kId),
                          .description = owner.read(node_description::kId),
                          .pkeys = default_pkeys()};
}

// A cable between two switches is used once each end has found the other. A switch that is not the manager's
// own is left in Init.
void Manager::admit_switch(const EndPort& peer, Time now) {
  const auto guid_of = [](const ManagedSwitch& each) { return each.control->agent().identity().guid; };
  const auto other = std::ranges::find(topology_.switches, peer.guid(), guid_of);
  const SwitchPort far{.index = static_cast<size_t>(other - topology_.switches.begin()),
                       .port = peer.number()};
  const auto back = neighbours_.find(far);
  if (far.index == peer.at.index || back == neighbours_.end() ||
      back->second.port().number() != peer.at.port ||
      back->second.port().guid() != guid_of(topology_.switches[peer.at.index]) || !back->second.is_switch()) {
    return;
  }
  topology_.switches[peer.at.index].peers[peer.at.port] = far;
  activate(peer.at, nullptr, now);
}

// The second port to claim a GUID is left in Init until the first has gone.
void Manager::admit_adapter(Neighbour& neighbour, Time now) {
  const EndPort& port = neighbour.port();
  if (std::ranges::any_of(topology_.ports,
                          [&](const auto& entry) { return entry.second.guid() == port.guid(); }))
    return;
  const auto lid = lid_for(port.guid());
  if (!lid) return;
  neighbour.configure(*lid, settings_.lmc, pkeys_for(port));
  topology_.ports[port.at] = port;
  activate(port.at, &port.pkeys, now);
}

// The switch enforces the P_Keys, if any are given.
void Manager::activate(SwitchPort at, const Attribute* pkeys, Time now) {
  const ManagedSwitch& owner = topology_.switches[at.index];
  owner.write(pkey_table::kId, at.port << 16, pkeys != nullptr ? *pkeys : default_pkeys(), now);
  Attribute info = owner.read(port_info::kId, at.port);
  info.set(port_info::kEnforceInbound, pkeys != nullptr);
  info.set(port_info::kEnforceOutbound, pkeys != nullptr);
  if (info.get<PortState>(port_info::kState) == PortState::kInit) {
    owner.write(port_info::kId, at.port, with_link_defaults(info, PortState::kArmed), now);
  }
  owner.write(port_info::kId, at.port, with_link_defaults(info, PortState::kActive), now);
}

std::optional<Lid> Manager::lid_for(uint64_t guid) {
  if (const auto known = lids_.find(guid); known != lids_.end()) return known->second;
  const uint64_t node = guid - kNodeGuidBase;
  const bool is_numbered = node != 0 && node < size_t{kFirstSwitchLid} >> settings_.lmc;
  size_t lid = is_numbered ? node << settings_.lmc : kFirstSpareLid;
  while (lid < kFirstSwitchLid && taken_lids_[lid]) lid += size_t{1} << settings_.lmc;
  if (lid >= kFirstSwitchLid) return std::nullopt;
  taken_lids_[lid] = true;
  return lids_[guid] = static_cast<Lid>(lid);
}

// The default partition comes first, and everyone is in it, or they could not reach the administrator.
Attribute Manager::pkeys_for(const EndPort& port) const {
  Attribute table = default_pkeys();
  size_t used = 1;
  for (const Partition& partition : settings_.partitions) {
    const bool is_default = partition_of(partition.pkey) == partition_of(kDefaultPkey);
    uint16_t pkey = is_default ? partition_of(kDefaultPkey) : 0;
    for (const auto& [guid, full] : partition.members) {
      if (guid != 0 && guid != port.guid() && guid != port.node_info.get(node_info::kNodeGuid)) continue;
      pkey |= partition_of(partition.pkey) | (full ? kFullMember : 0);
    }
    if (is_default) {
      table.set(pkey_table::kPkey, pkey);
    } else if (pkey != 0 && used < kPkeys) {
      table.set(pkey_table::kPkey[used++], pkey);
    }
  }
  return table;
}

}  // namespace hicain::subnet
