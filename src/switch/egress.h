// The way out of one port: credit, stalled receivers, and the backlog of flooded frames.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "base/cable.h"
#include "base/time.h"
#include "switch/counters.h"

namespace hicain::switching {

// One call of Switch::poll().
struct Pass {
  uint64_t number = 0;
  Time now;
  Time deadline = kNever;
  bool worked = false;
};

// The headers of an InfiniBand packet as they were checked, which its sender can no longer change, and its
// next VL.
struct Head {
  std::span<const uint8_t> checked;
  uint8_t vl = 0;

  void apply(std::span<uint8_t> frame, Crc crc) const;
};

class Egress {
 public:
  enum class Offer : uint8_t { kSent, kDropped, kWaits };

  // A receiver that gives no credit for this long stops pushing back.
  static constexpr Duration kStallTime = std::chrono::seconds(1);
  static constexpr size_t kBacklogLimit = size_t{16} << 20;

  // One copy serves all the ports that a flooded frame must wait for.
  using SharedBytes = std::shared_ptr<const std::vector<uint8_t>>;

  explicit Egress(PortCounters& counters) : counters_(counters) {}

  // Sends the frame, or drops it if the receiver has stalled.
  Offer offer(Cable& cable, Lane lane, const Frame& frame, const Head& head, Time due, Pass& pass);

  void add_to_backlog(Lane lane, PortId ingress, SharedBytes bytes, Crc crc);
  [[nodiscard]] bool has_backlog(Lane lane) const { return !lanes_[lane].backlog.empty(); }
  [[nodiscard]] size_t backlog_load(Lane lane) const { return lanes_[lane].backlog_load; }
  // Later frames from that ingress must wait, or they would overtake.
  [[nodiscard]] bool has_backlog_from(Lane lane, PortId ingress) const {
    return has_backlog(lane) && ingress < lanes_[lane].backlog_from.size() &&
           lanes_[lane].backlog_from[ingress] != 0;
  }
  // The oldest frame of the backlog, with no bytes if there is none.
  [[nodiscard]] Frame peek_backlog(Lane lane) const;
  void pop_backlog(Lane lane);

  // For a link that has gone down.
  void reset();

 private:
  struct Waiting {
    SharedBytes bytes;
    Crc crc = Crc::kPresent;
    PortId ingress = 0;
  };

  struct LaneState {
    Time full_since = kNever;
    uint64_t full_in_pass = 0;
    std::deque<Waiting> backlog;
    size_t backlog_load = 0;
    std::vector<uint32_t> backlog_from;  // Frames, by ingress port.
  };

  PortCounters& counters_;
  std::array<LaneState, kLanes> lanes_;
  size_t backlog_load_ = 0;
};

// What a frame costs in memory and in time, in bytes.
constexpr size_t cost_of(size_t frame_size) {
  constexpr size_t kOverhead = 128;
  return frame_size + kOverhead;
}

}  // namespace hicain::switching
