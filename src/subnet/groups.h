// Multicast groups and their members.
#pragma once

#include <map>

#include "subnet/query.h"
#include "subnet/settings.h"

namespace hicain::subnet {

class Groups {
 public:
  // Starts with IPoIB's broadcast group for each partition.
  Groups(const Topology& topology, const ManagerSettings& settings);

  wire::MadStatus join(Query& query);
  wire::MadStatus leave(Query& query);
  void find(Query& query) const;
  // For a port whose link has gone. The tables are left to the next route().
  void forget(SwitchPort at);
  void route() const;

 private:
  struct Group {
    wire::Record record;
    bool permanent = false;
    std::map<SwitchPort, uint8_t> members;  // With their join states.

    [[nodiscard]] bool is_deserted() const;
  };

  wire::MadStatus create(const Query& query, wire::Gid& mgid);
  [[nodiscard]] std::optional<wire::Lid> free_mlid() const;
  void route(const Group& group) const;

  const Topology& topology_;
  std::map<wire::Gid, Group> groups_;
  uint64_t invented_ = 0;
};

}  // namespace hicain::subnet
