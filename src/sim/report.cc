// The words for a report's outcomes and states.
#include "sim/report.h"

#include <array>

namespace hicain::sim {

std::string_view name_of(Outcome outcome) {
  constexpr std::array kNames = {"finished", "failed", "deadlock", "stalled", "interrupted"};
  return kNames[static_cast<size_t>(outcome)];
}

std::string_view name_of(FlowState state) {
  constexpr std::array kNames = {"not started", "unfinished", "complete", "stopped", "failed"};
  return kNames[static_cast<size_t>(state)];
}

Congestion& Congestion::operator+=(const Congestion& other) {
  pauses_sent += other.pauses_sent;
  pauses_received += other.pauses_received;
  marks += other.marks;
  drops += other.drops;
  watchdog_trips += other.watchdog_trips;
  return *this;
}

}  // namespace hicain::sim
