// A management datagram with its addresses, and its way onto a cable.
#pragma once

#include <optional>
#include <vector>

#include "base/cable.h"
#include "wire/infiniband.h"
#include "wire/mad.h"

namespace hicain::subnet {

inline constexpr uint8_t kDataVls = 8;

// `vl` is a data VL, or VL15.
constexpr Lane lane_of(uint8_t vl) {
  return vl == wire::kManagementVl ? kManagementLane : vl;
}

struct Datagram {
  wire::Mad mad;
  wire::IbRoute route;
  uint16_t pkey = wire::kDefaultPkey;
  wire::Qpn src_qp{};
  wire::Qpn dest_qp{};

  // An SMP from QP0 to QP0.
  static Datagram smp(const wire::Mad& mad, wire::Lid slid = wire::Lid::kPermissive,
                      wire::Lid dlid = wire::Lid::kPermissive);
  // Nothing unless the packet is a whole MAD for QP0 or QP1, with the class, VL and Q_Key that belong there.
  static std::optional<Datagram> from(const wire::Packet& packet);

  // Addresses it to its sender.
  void turn_round();
  // The packet, with deferred CRCs.
  [[nodiscard]] std::vector<uint8_t> frame() const;
  // Sends it on the lane of route.vl. Returns the frame's size, or 0 if there is no room.
  size_t send(Cable& cable) const;
};

// Whether it is something that is sent to a manager: an SA request, a trap or an SMInfo query.
bool is_for_manager(const wire::Mad& mad);

}  // namespace hicain::subnet
