// Thins a timeline as it grows, and turns its samples into series.
#include "sim/timeline.h"

#include <algorithm>
#include <numeric>

namespace hicain::sim {

void Timeline::append(std::span<const uint64_t> values) {
  ++count_;
  for (size_t index = 0; index < tracks_.size(); ++index) {
    if (values[index] == 0 && tracks_[index].empty()) continue;
    tracks_[index].resize(count_);
    tracks_[index].back() = values[index];
  }
}

// The larger of two samples is right for both kinds of track.
void Timeline::add(std::span<const uint64_t> values) {
  append(values);
  if (count_ < kMostSamples) return;
  count_ /= 2;
  interval_ *= 2;
  for (std::vector<uint64_t>& track : tracks_) {
    if (track.empty()) continue;
    for (size_t index = 0; index < count_; ++index)
      track[index] = std::max(track[2 * index], track[2 * index + 1]);
    track.resize(count_);
  }
}

void Timeline::finish(std::span<const uint64_t> values, Duration time) {
  last_interval_ = time - (next_time() - interval_);
  append(values);
}

std::vector<double> Timeline::peaks(size_t track) const {
  std::vector<double> values(tracks_[track].begin(), tracks_[track].end());
  values.resize(count_);
  return values;
}

std::vector<double> Timeline::increases(size_t track) const {
  std::vector<double> values = peaks(track);
  std::adjacent_difference(values.begin(), values.end(), values.begin());
  return values;
}

std::vector<double> Timeline::gbps(size_t track) const {
  std::vector<double> values = increases(track);
  for (double& value : values) {
    const Duration span =
        &value == &values.back() && last_interval_ > Duration{} ? last_interval_ : interval_;
    value *= 8 / static_cast<double>(span.count());
  }
  return values;
}

}  // namespace hicain::sim
