// RoCEv2 framing: the Ethernet, IP and UDP headers around an InfiniBand transport packet.
#pragma once

#include "wire/packet.h"

namespace hicain::wire {

inline constexpr uint16_t kRoceUdpPort = 4791;

enum class Parsed : uint8_t { kRoce, kOther, kMalformed };

// kOther is anything but unfragmented UDP to the RoCEv2 port. `packet` must be fresh. Its Ethernet header
// is set if there is one, whatever the result.
Parsed parse_roce(std::span<const uint8_t> frame, Packet& packet);

}  // namespace hicain::wire
