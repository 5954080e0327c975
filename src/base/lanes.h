// Sets of lanes, held as one bit for each.
#pragma once

#include <bit>

#include "base/cable.h"

namespace hicain {

inline constexpr unsigned kAllLanes = (1U << kLanes) - 1;

constexpr unsigned lane_bit(Lane lane) {
  return 1U << lane;
}

// Visits the highest lane first.
template <typename Visit>
void for_each_lane(unsigned lanes, Visit visit) {
  while (lanes != 0) {
    const Lane lane = std::bit_width(lanes) - 1;
    lanes ^= lane_bit(lane);
    visit(lane);
  }
}

}  // namespace hicain
