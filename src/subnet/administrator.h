// The subnet administrator of the built-in manager: it answers queries, joins and leaves.
#pragma once

#include <map>

#include "subnet/groups.h"
#include "subnet/transfer.h"

namespace hicain::subnet {

class Administrator {
 public:
  // A port that starts one more loses its oldest.
  static constexpr size_t kTransfersPerPort = 8;

  Administrator(const Topology& topology, const ManagerSettings& settings)
      : topology_(topology), groups_(topology, settings) {}

  void receive(const EndPort& requester, const Datagram& request);
  // Sends what tables it can.
  void poll(Time now);
  [[nodiscard]] Time deadline() const;
  // For a port whose link has gone.
  void forget(SwitchPort at);
  void route_groups() const { groups_.route(); }

 private:
  struct Answer {
    wire::MadStatus status = wire::MadStatus::kOk;
    size_t record_size = 0;
    std::vector<uint8_t> records;
  };

  Answer answer(const EndPort& requester, const wire::Mad& request);

  const Topology& topology_;
  Groups groups_;
  std::multimap<SwitchPort, Transfer> transfers_;
};

}  // namespace hicain::subnet
