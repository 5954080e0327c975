// One end of a simulated cable. It tells the device at the far end when there will be something to do.
#pragma once

#include "base/line.h"
#include "sim/frame_store.h"

namespace hicain::sim {

class alignas(kCacheLine) CableEnd final : public Cable {
 public:
  // `alarm` is when this end's device is next to be polled. It is down until it is joined.
  CableEnd(FrameStore& store, Time& alarm) : store_(store), alarm_(alarm) {}

  // Each lane of each direction may hold `credit` bytes.
  static void join(CableEnd& one, CableEnd& other, size_t credit);
  // Enough that a receiver which keeps up never holds the sender back, and little more.
  static size_t credit_for(const Line& line, Duration step);

  // When the first of the waiting frames is due.
  [[nodiscard]] Time next_due() const;
  void prefetch_frames() const;

  [[nodiscard]] bool up() const override { return peer_ != nullptr; }
  std::span<uint8_t> reserve(Lane lane, size_t size) override;
  void commit(Crc crc, Time due) override;
  unsigned readable_lanes() override { return readable_; }
  Frame peek(Lane lane) override { return lanes_[lane].first ? lanes_[lane].first->view() : Frame{}; }
  void pop(Lane lane) override;
  void flush() override;

 private:
  // What has been sent to this end.
  struct Queue {
    StoredFrame* first = nullptr;
    StoredFrame* second = nullptr;  // Only to be prefetched.
    StoredFrame* last = nullptr;
    size_t bytes = 0;
  };

  FrameStore& store_;
  Time& alarm_;
  CableEnd* peer_ = nullptr;
  StoredFrame* popped_ = nullptr;
  size_t credit_ = 0;
  uint16_t readable_ = 0;
  uint16_t awaited_ = 0;  // The lanes in which the peer has found no room.
  uint16_t reserved_size_ = 0;
  uint8_t reserved_lane_ = 0;
  std::array<Queue, kLanes> lanes_;
};

}  // namespace hicain::sim
