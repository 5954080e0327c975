// The invariant CRC, which covers all of a packet but the fields that may change on its way.
#pragma once

#include <cstdint>
#include <span>

#include "wire/infiniband.h"
#include "wire/roce.h"

namespace hicain::wire {

// `packet` is what parse_roce or parse_infiniband made of `frame`.
bool icrc_is_right(const Packet& packet, std::span<const uint8_t> frame);

// For code that carries both link layers. No valid InfiniBand packet reads as RoCEv2, so that is tried first.
bool parse_either(std::span<const uint8_t> frame, Packet& packet);

// Fills in the ICRC of a RoCEv2 frame, or both CRCs of an InfiniBand packet. Leaves anything else alone.
void seal(std::span<uint8_t> frame);

}  // namespace hicain::wire
