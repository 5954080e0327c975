// The invariant CRC, which covers all of a packet but the fields that may change on its way.
#pragma once

#include <cstdint>
#include <span>

#include "wire/roce.h"

namespace hicain::wire {

// `packet` is what parse_roce made of `frame`.
bool icrc_is_right(const Packet& packet, std::span<const uint8_t> frame);

// Fills in the ICRC of a RoCEv2 frame, and leaves any other bytes alone.
void seal(std::span<uint8_t> frame);

}  // namespace hicain::wire
