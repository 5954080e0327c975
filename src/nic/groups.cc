#include "nic/groups.h"

#include <algorithm>

namespace hicain::nic {

hicain_status Groups::attach(const wire::Gid& group, wire::Qpn qpn) {
  if (!group.is_multicast()) return HICAIN_INVALID;
  if (!groups_.contains(group) && groups_.size() == HICAIN_MAX_MCAST_GROUPS) return HICAIN_NO_RESOURCES;
  auto& attached = groups_[group];
  if (std::ranges::find(attached, qpn) != attached.end()) return HICAIN_OK;
  if (attached.size() == HICAIN_MAX_MCAST_QPS) return HICAIN_NO_RESOURCES;
  attached.push_back(qpn);
  return HICAIN_OK;
}

hicain_status Groups::detach(const wire::Gid& group, wire::Qpn qpn) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || std::erase(found->second, qpn) == 0) return HICAIN_INVALID;
  if (found->second.empty()) groups_.erase(found);
  return HICAIN_OK;
}

void Groups::detach_from_all(wire::Qpn qpn) {
  for (auto group = groups_.begin(); group != groups_.end();) {
    std::erase(group->second, qpn);
    group = group->second.empty() ? groups_.erase(group) : std::next(group);
  }
}

std::span<const wire::Qpn> Groups::members(const wire::Gid& group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? std::span<const wire::Qpn>() : found->second;
}

}  // namespace hicain::nic
