// InfiniBand framing: the LRH, and perhaps a GRH, around a transport packet.
#pragma once

#include "wire/packet.h"

namespace hicain::wire {

// False unless the frame is one whole transport packet. `packet` must be fresh. No CRC is checked.
bool parse_infiniband(std::span<const uint8_t> frame, Packet& packet);

}  // namespace hicain::wire
