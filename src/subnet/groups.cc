#include "subnet/groups.h"

#include <algorithm>

#include "subnet/routing.h"

namespace hicain::subnet {

using namespace wire;
using namespace wire::member_record;

namespace {

constexpr uint8_t kLinkLocalScope = 2;
constexpr uint8_t kFullStates = kFull | kSendOnlyFull;
constexpr uint32_t kIpoibQkey = 0x0b1b;
// The signatures of IPv4 groups (RFC 4391), and of groups that the administrator names.
constexpr uint64_t kIpv4Groups = 0xff12'401b'0000'0000;
constexpr uint64_t kInventedGroups = 0xff12'a01b'fe80'0000;

Record broadcast_group(uint16_t pkey, Mtu mtu) {
  Record record;
  record.fill(kMgid, Gid::from(kIpv4Groups | uint64_t{pkey} << 16, 0xffff'ffff).bytes);
  record.set(kQkey, kIpoibQkey);
  record.set(kPkey, pkey);
  record.set(kScope, kLinkLocalScope);
  for (const Selected selected : {kMtu, kRate, kLife}) record.set(selected.selector, sa::kExactly);
  record.set(kMtu.value, mtu);
  record.set(kRate.value, kRates.back());
  record.set(kLife.value, kLifetimes.back());
  return record;
}

// Whether the group is as the query wants it, and in one of the requester's partitions.
bool suits(const Query& query, const Record& group) {
  const auto pkey = group.get<uint16_t>(kPkey);
  return query.requester().membership(pkey) != 0 &&
         (!query.names(kPkey) || pkeys_match(query.wanted().get<uint16_t>(kPkey), pkey)) &&
         query.agrees(group, {kQkey, kMlid, kTrafficClass, kSl, kFlowLabel, kHopLimit, kScope}) &&
         query.allows(kMtu, kMtus, group.get(kMtu.value)) &&
         query.allows(kRate, kRates, group.get(kRate.value)) &&
         query.allows(kLife, kLifetimes, group.get(kLife.value));
}

Record membership(Record group, const EndPort& port, uint8_t state) {
  group.fill(kPortGid, port.gid().bytes);
  group.set(kJoinState, state);
  return group;
}

// A port joins and leaves only for itself.
MadStatus check_member(const Query& query) {
  if (!query.names_all({kPortGid, kJoinState})) return MadStatus::kInsufficientComponents;
  if (query.wanted().part<Gid>(kPortGid) != query.requester().gid()) return MadStatus::kInvalidGid;
  return query.wanted().get(kJoinState) == 0 ? MadStatus::kInvalidRequest : MadStatus::kOk;
}

}  // namespace

bool Groups::Group::is_deserted() const {
  return !permanent &&
         std::ranges::none_of(members, [](const auto& member) { return (member.second & kFullStates) != 0; });
}

Groups::Groups(const Topology& topology, const ManagerSettings& settings) : topology_(topology) {
  const auto add = [&](uint16_t pkey) {
    Record record = broadcast_group(pkey | kFullMember, settings.ipoib_mtu);
    record.set(kMlid, kUnicastLids + groups_.size());
    groups_.try_emplace(record.part<Gid>(kMgid), Group{.record = record, .permanent = true});
  };
  add(kDefaultPkey);
  for (const Partition& partition : settings.partitions) add(partition.pkey);
}

MadStatus Groups::join(Query& query) {
  if (const MadStatus status = check_member(query); status != MadStatus::kOk) return status;
  Gid mgid = query.names(kMgid) ? query.wanted().part<Gid>(kMgid) : Gid();
  if (!groups_.contains(mgid)) {
    if (const MadStatus status = create(query, mgid); status != MadStatus::kOk) return status;
  } else if (!suits(query, groups_[mgid].record)) {
    return MadStatus::kInvalidRequest;
  }
  Group& group = groups_[mgid];
  const uint8_t state = group.members[query.requester().at] |= query.wanted().get(kJoinState);
  route(group);
  query.add(membership(group.record, query.requester(), state));
  return MadStatus::kOk;
}

// Names the group if `mgid` is zero.
MadStatus Groups::create(const Query& query, Gid& mgid) {
  if ((query.wanted().get(kJoinState) & kFullStates) == 0) return MadStatus::kInvalidRequest;
  if (!query.names_all({kQkey, kPkey, kSl, kFlowLabel, kTrafficClass}))
    return MadStatus::kInsufficientComponents;
  if (mgid != Gid() && mgid.bytes[0] != 0xff) return MadStatus::kInvalidGid;

  Record record;
  query.copy_named({kQkey, kSl, kFlowLabel, kTrafficClass, kHopLimit}, record);
  record.set(kPkey, query.wanted().get(kPkey) | kFullMember);
  if (query.requester().membership(record.get(kPkey)) == 0 || !query.choose(kMtu, kMtus, record) ||
      !query.choose(kRate, kRates, record) || !query.choose(kLife, kLifetimes, record)) {
    return MadStatus::kInvalidRequest;
  }
  const auto mlid = free_mlid();
  if (!mlid) return MadStatus::kNoResources;
  while (mgid == Gid() || groups_.contains(mgid)) mgid = Gid::from(kInventedGroups, ++invented_);
  record.fill(kMgid, mgid.bytes);
  record.set(kMlid, *mlid);
  record.set(kScope, mgid.bytes[1]);
  groups_[mgid].record = record;
  return MadStatus::kOk;
}

std::optional<Lid> Groups::free_mlid() const {
  std::bitset<kMulticastLids> taken;
  for (const auto& [mgid, group] : groups_) taken.set(group.record.get(kMlid) - kUnicastLids);
  for (size_t index = 0; index < taken.size(); ++index) {
    if (!taken[index]) return static_cast<Lid>(kUnicastLids + index);
  }
  return std::nullopt;
}

MadStatus Groups::leave(Query& query) {
  if (const MadStatus status = check_member(query); status != MadStatus::kOk) return status;
  if (!query.names(kMgid)) return MadStatus::kInsufficientComponents;
  const auto found = groups_.find(query.wanted().part<Gid>(kMgid));
  if (found == groups_.end()) return MadStatus::kInvalidRequest;
  Group& group = found->second;
  const auto member = group.members.find(query.requester().at);
  const auto leaving = query.wanted().get<uint8_t>(kJoinState);
  if (member == group.members.end() || (member->second & leaving) == 0) return MadStatus::kInvalidRequest;

  query.add(membership(group.record, query.requester(), member->second & leaving));
  member->second &= ~leaving;
  if (member->second == 0) group.members.erase(member);
  if (group.is_deserted()) group.members.clear();
  route(group);
  if (group.is_deserted()) groups_.erase(found);
  return MadStatus::kOk;
}

// A query gets one record for each group. If it names a port, or carries any SM_Key, it gets one for each
// member.
void Groups::find(Query& query) const {
  const bool by_member = query.names(kPortGid) || query.request().get(sa::kSmKey) != 0;
  for (const auto& [mgid, group] : groups_) {
    if (!query.agrees(group.record, {kMgid}) || !suits(query, group.record)) continue;
    if (!by_member) {
      query.add(group.record);
      continue;
    }
    for (const auto& [at, state] : group.members) {
      const Record record = membership(group.record, topology_.ports.at(at), state);
      if (query.agrees(record, {kPortGid, kJoinState})) query.add(record);
    }
  }
}

void Groups::forget(SwitchPort at) {
  for (auto& [mgid, group] : groups_) group.members.erase(at);
  std::erase_if(groups_, [](const auto& entry) { return entry.second.is_deserted(); });
}

void Groups::route() const {
  for (const ManagedSwitch& each : topology_.switches) each.tables().multicast.clear();
  for (const auto& [mgid, group] : groups_) route(group);
}

void Groups::route(const Group& group) const {
  std::vector<Attachment> attachments;
  attachments.reserve(group.members.size());
  for (const auto& [at, state] : group.members) {
    attachments.push_back({.at = at, .receives = (state & (kFull | kNonMember)) != 0});
  }
  route_multicast(topology_, group.record.get<Lid>(kMlid), attachments);
}

}  // namespace hicain::subnet
