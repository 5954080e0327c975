// Values that are sampled through a run of any length, in bounded memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/time.h"

namespace hicain::sim {

// When it has kMostSamples, it joins them in pairs and doubles its interval.
class Timeline {
 public:
  static constexpr size_t kMostSamples = 400;

  // Each track is a count that only grows, or the most that something reached since the sample before.
  Timeline(size_t tracks, Duration interval) : interval_(interval), tracks_(tracks) {}

  [[nodiscard]] Duration interval() const { return interval_; }
  [[nodiscard]] Duration next_time() const { return interval_ * static_cast<int64_t>(count_ + 1); }
  // A value for each track, as it is at next_time().
  void add(std::span<const uint64_t> values);
  // The same for the end of the run, at `time`, which is not after next_time().
  void finish(std::span<const uint64_t> values, Duration time);

  // Each has a value for each interval.
  [[nodiscard]] std::vector<double> peaks(size_t track) const;
  [[nodiscard]] std::vector<double> increases(size_t track) const;
  // For a count of bytes.
  [[nodiscard]] std::vector<double> gbps(size_t track) const;

 private:
  void append(std::span<const uint64_t> values);

  Duration interval_;
  Duration last_interval_{};
  size_t count_ = 0;
  std::vector<std::vector<uint64_t>> tracks_;  // Empty while all its values are zero.
};

}  // namespace hicain::sim
