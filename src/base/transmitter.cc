// Strict priority, then start-time fair queueing among weighted classes, then round robin within a class.
#include "base/transmitter.h"

#include "base/lanes.h"

namespace hicain {
namespace {

// The cost of a byte at weight 1.
constexpr uint32_t kFullCost = 1U << 12;

}  // namespace

Pace::Pace(BitRate rate)
    : ticks_per_byte_(
          rate == 0 ? 0
                    : static_cast<uint64_t>(8e9 * 0x1p32 / static_cast<double>(std::max(rate, kMinRate)))) {}

void Transmitter::configure(const Line& line, bool infiniband, const Ets& ets,
                            const PerPriority<BitRate>& max_rates) {
  line_ = line;
  pace_ = Pace(line.rate);
  overhead_ = infiniband ? 0 : kEthernetOverhead;
  round_ = 0;
  for (unsigned index = 0; index < kPriorities; ++index) {
    const unsigned weight = infiniband ? 1 : ets.weight[index];
    class_of_[index] = infiniband ? index : ets.class_of[index] % kPriorities;
    classes_[index] = {.cost = weight == 0 ? 0 : (kFullCost + weight / 2) / weight,
                       .limit = Pace(infiniband ? 0 : max_rates[index])};
  }
  find_closed_until();
}

unsigned Transmitter::open_some(unsigned lanes, Time time) const {
  for_each_lane(lanes, [&](Lane lane) {
    if (opening(lane) > time) lanes ^= lane_bit(lane);
  });
  return lanes;
}

Time Transmitter::first_opening(unsigned lanes) const {
  Time first = kNever;
  for_each_lane(lanes, [&](Lane lane) { first = std::min(first, opening(lane)); });
  return first;
}

Lane Transmitter::choose_among(unsigned lanes) {
  PerPriority<unsigned> lanes_of{};
  for_each_lane(lanes, [&](Lane lane) { lanes_of[class_of_[lane]] |= lane_bit(lane); });
  unsigned best = 0;
  uint64_t least = UINT64_MAX;
  for (unsigned index = kPriorities; index-- > 0 && least != 0;) {
    if (lanes_of[index] == 0) continue;
    const uint64_t rank = classes_[index].cost == 0 ? 0 : 1 + std::max(classes_[index].service, round_);
    if (rank >= least) continue;
    least = rank;
    best = index;
  }
  Lane& last = classes_[best].last;
  const unsigned later = lanes_of[best] & ~(2 * lane_bit(last) - 1);
  return last = std::countr_zero(later != 0 ? later : lanes_of[best]);
}

// A class may make up for having waited behind one frame of another.
void Transmitter::limit(Class& sender, size_t frame_size, Time start) {
  sender.free_at =
      std::max(sender.free_at, start - time_of(kMaxFrameSize)) + sender.limit.spend(wire_size(frame_size));
  closed_until_ = std::max(closed_until_, sender.free_at);
}

Duration Transmitter::pause_time(uint16_t quanta) const {
  const auto bits = static_cast<double>(quanta * wire::kPauseQuantumBytes * 8);
  return Duration(
      static_cast<int64_t>(bits * 1e9 / static_cast<double>(line_.rate != 0 ? line_.rate : kNominalRate)));
}

Duration Transmitter::pause(unsigned priority, uint16_t quanta, Time time) {
  Paused& state = pauses_[priority];
  time = std::max(time, state.told_at);
  const Duration passed = std::min(time, state.until) - state.told_at;
  state = {
      .since = state.until >= time ? state.since : time, .told_at = time, .until = time + pause_time(quanta)};
  find_closed_until();
  return passed;
}

void Transmitter::resume(Priorities priorities) {
  for_each_lane(priorities, [this](Lane lane) { pauses_[lane] = {}; });
  find_closed_until();
}

Priorities Transmitter::paused_some(Time time) const {
  unsigned paused = 0;
  for (Lane lane = 0; lane < kPriorities; ++lane) paused |= pauses_[lane].until > time ? lane_bit(lane) : 0;
  return paused;
}

void Transmitter::restart_round() {
  round_ = 0;
  for (Class& each : classes_) each.service = 0;
}

void Transmitter::find_closed_until() {
  closed_until_ = {};
  for (Lane lane = 0; lane < kPriorities; ++lane) closed_until_ = std::max(closed_until_, opening(lane));
}

}  // namespace hicain
