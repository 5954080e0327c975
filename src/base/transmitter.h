// The sending side of a port in time: when its wire is free, which lanes are paused or over their rate, and
// which of the others goes next. It holds no frames.
#pragma once

#include <algorithm>
#include <bit>

#include "base/cable.h"
#include "base/qos.h"
#include "wire/pause.h"

namespace hicain {

// How long bytes take at a rate.
class Pace {
 public:
  Pace() = default;
  explicit Pace(BitRate rate);

  [[nodiscard]] bool unlimited() const { return ticks_per_byte_ == 0; }
  // Rounded down.
  [[nodiscard]] Duration time_of(size_t bytes) const { return Duration(bytes * ticks_per_byte_ >> 32); }
  // Carries over what time_of() would round away, so that a long run keeps to the rate.
  Duration spend(size_t bytes) {
    const uint64_t ticks = bytes * ticks_per_byte_ + carry_;
    carry_ = static_cast<uint32_t>(ticks);
    return Duration(ticks >> 32);
  }

 private:
  uint64_t ticks_per_byte_ = 0;  // A tick is 2^-32 ns.
  uint32_t carry_ = 0;
};

// Sets of lanes here hold only data lanes.
class Transmitter {
 public:
  // InfiniBand's rates count only a packet's own bytes, and its VLs share alike.
  void configure(const Line& line, bool infiniband, const Ets& ets,
                 const PerPriority<BitRate>& max_rates = {});

  [[nodiscard]] Time free_at() const { return free_at_; }
  [[nodiscard]] Duration delay() const { return line_.delay; }
  [[nodiscard]] size_t wire_size(size_t frame_size) const { return frame_size + overhead_; }
  [[nodiscard]] Duration time_of(size_t frame_size) const { return pace_.time_of(wire_size(frame_size)); }
  // When the far end has all of a frame.
  [[nodiscard]] Time due(size_t frame_size, Time start) const {
    return start + time_of(frame_size) + delay();
  }

  // Those of `lanes` that may start a frame.
  [[nodiscard]] unsigned open(unsigned lanes, Time time) const {
    return time >= closed_until_ ? lanes : open_some(lanes, time);
  }
  [[nodiscard]] Time first_opening(unsigned lanes) const;
  // One of `lanes`, which are open and have frames.
  Lane choose(unsigned lanes) {
    const Lane lane = std::has_single_bit(lanes) ? std::countr_zero(lanes) : choose_among(lanes);
    const Class& chosen = class_of(lane);
    if (chosen.cost != 0) round_ = std::max(round_, chosen.service);
    return lane;
  }
  // Takes the frame's time on the wire. One that starts before the wire is free pushes the others back.
  void send(Lane lane, size_t frame_size, Time start) {
    free_at_ = std::max(free_at_, start) + pace_.spend(wire_size(frame_size));
    if (lane == kManagementLane) return;
    Class& sender = class_of(lane);
    // What a class sends without being chosen, when it has no rival, is not held against it for long.
    sender.service = std::clamp(sender.service, round_, round_ + sender.cost * kMaxFrameSize) +
                     sender.cost * wire_size(frame_size);
    if (sender.service > UINT64_MAX / 2) restart_round();
    if (!sender.limit.unlimited()) limit(sender, frame_size, start);
  }

  // Acts on a pause frame that arrived at `time`, for one priority. Returns how long that has been paused
  // since the frame before.
  Duration pause(unsigned priority, uint16_t quanta, Time time);
  void resume(Priorities priorities);
  [[nodiscard]] Priorities paused(Time time) const { return time >= closed_until_ ? 0 : paused_some(time); }
  // The start of an unbroken pause.
  [[nodiscard]] Time paused_since(unsigned priority) const { return pauses_[priority].since; }
  // A pause is renewed when half of it has run.
  [[nodiscard]] Duration pause_renewal() const { return pause_time(wire::kLongestPause) / 2; }

 private:
  struct Class {
    uint64_t service = 0;  // Bytes sent, each at the class's cost.
    uint32_t cost = 0;     // Inverse to its weight; 0 if strict.
    Lane last = 0;
    Pace limit;
    Time free_at;
  };
  struct Paused {
    Time since;
    Time told_at;
    Time until;
  };

  Class& class_of(Lane lane) { return classes_[class_of_[lane]]; }
  [[nodiscard]] Time opening(Lane lane) const {
    return std::max(pauses_[lane].until, classes_[class_of_[lane]].free_at);
  }
  [[nodiscard]] unsigned open_some(unsigned lanes, Time time) const;
  [[nodiscard]] Priorities paused_some(Time time) const;
  [[nodiscard]] Duration pause_time(uint16_t quanta) const;
  Lane choose_among(unsigned lanes);
  void limit(Class& sender, size_t frame_size, Time start);
  void restart_round();
  void find_closed_until();

  Time free_at_;
  Time closed_until_;   // All lanes are open from here on.
  uint64_t round_ = 0;  // The service of the class last chosen. One that was idle starts from here.
  Pace pace_;
  Line line_;
  uint32_t overhead_ = kEthernetOverhead;
  PerPriority<uint8_t> class_of_{};
  PerPriority<Class> classes_;
  PerPriority<Paused> pauses_;
};

}  // namespace hicain
