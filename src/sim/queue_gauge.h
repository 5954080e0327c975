// How deep a queue has been, and for how long.
#pragma once

#include <cstdint>
#include <vector>

#include "base/time.h"

namespace hicain::sim {

class QueueGauge {
 public:
  // The queue has this depth from `time` on.
  void set(uint64_t depth, Duration time) {
    if (depth != depth_) change(depth, time);
  }
  // Brings the figures up to `time`.
  void close(Duration time) { change(depth_, time); }
  // Forgets all but the peak.
  void restart(Duration time);
  // The most since the last call.
  uint64_t take_recent_max();

  [[nodiscard]] uint64_t peak() const { return peak_; }
  [[nodiscard]] uint64_t max() const { return max_; }
  [[nodiscard]] uint64_t mean() const;
  // The depth that was not exceeded for this share of the time. It is up to 1.6% too high.
  [[nodiscard]] uint64_t percentile(double share) const;

 private:
  void change(uint64_t depth, Duration time);

  uint64_t depth_ = 0;
  Duration since_{};
  Duration start_{};
  uint64_t recent_max_ = 0;
  uint64_t max_ = 0;
  uint64_t peak_ = 0;
  double area_ = 0;
  // The time at each depth but zero. The buckets grow in proportion to the depth.
  std::vector<Duration> buckets_;
};

}  // namespace hicain::sim
