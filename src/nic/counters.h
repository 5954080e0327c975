// A port's counters, as members with the names that users see.
#pragma once

#include <array>
#include <cstdint>

#include "hicain/counters.h"

namespace hicain::nic {

// In the order of HICAIN_COUNTERS_OF_PRIORITY.
struct PriorityCounters {
  uint64_t rx_packets = 0;
  uint64_t rx_bytes = 0;
  uint64_t tx_packets = 0;
  uint64_t tx_bytes = 0;
  uint64_t rx_pause = 0;
  uint64_t rx_pause_duration = 0;
  uint64_t tx_pause = 0;
};

// Laid out as the array that enum hicain_counter indexes.
struct Counters {
#define HICAIN_COUNTER_MEMBER(name) uint64_t name = 0;
  HICAIN_NET_COUNTERS(HICAIN_COUNTER_MEMBER)
  std::array<PriorityCounters, 8> priorities;
  HICAIN_PORT_COUNTERS(HICAIN_COUNTER_MEMBER)
  HICAIN_TRANSPORT_COUNTERS(HICAIN_COUNTER_MEMBER)
#undef HICAIN_COUNTER_MEMBER
};
static_assert(sizeof(Counters) == HICAIN_COUNTER_COUNT * sizeof(uint64_t));

}  // namespace hicain::nic
