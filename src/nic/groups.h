// The multicast groups to which the adapter's queue pairs are attached.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "hicain/commands.h"
#include "wire/ids.h"

namespace hicain::nic {

// A group is known by its GID on either link layer. A member gets only what comes in by its own port.
class Groups {
 public:
  hicain_status attach(const wire::Gid& group, wire::Qpn qpn);
  hicain_status detach(const wire::Gid& group, wire::Qpn qpn);
  void detach_from_all(wire::Qpn qpn);
  void clear() { groups_.clear(); }

  [[nodiscard]] std::span<const wire::Qpn> members(const wire::Gid& group) const;

 private:
  std::map<wire::Gid, std::vector<wire::Qpn>> groups_;
};

}  // namespace hicain::nic
