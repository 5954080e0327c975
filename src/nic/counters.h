// A port's counters, as members with the names that users see.
#pragma once

#include <cstdint>

#include "hicain/counters.h"

namespace hicain::nic {

// Laid out as the array that enum hicain_counter indexes.
struct Counters {
#define HICAIN_COUNTER_MEMBER(name) uint64_t name = 0;
  HICAIN_COUNTERS(HICAIN_COUNTER_MEMBER)
#undef HICAIN_COUNTER_MEMBER
};
static_assert(sizeof(Counters) == HICAIN_COUNTER_COUNT * sizeof(uint64_t));

}  // namespace hicain::nic
