// Keeps the time at each depth in a histogram.
#include "sim/queue_gauge.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hicain::sim {
namespace {

// Each doubling of the depth has 64 buckets.
constexpr unsigned kPrecision = 6;

size_t bucket_of(uint64_t depth) {
  const unsigned shift = std::bit_width(depth >> (kPrecision + 1));
  return (size_t{shift} << kPrecision) + (depth >> shift);
}

uint64_t top_of(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket >> kPrecision, 1) - 1;
  return ((bucket - (shift << kPrecision) + 1) << shift) - 1;
}

}  // namespace

void QueueGauge::change(uint64_t depth, Duration time) {
  const Duration span = time - std::exchange(since_, time);
  if (depth_ != 0) {
    const size_t bucket = bucket_of(depth_);
    if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
    buckets_[bucket] += span;
    area_ += static_cast<double>(depth_) * static_cast<double>(span.count());
  }
  depth_ = depth;
  recent_max_ = std::max(recent_max_, depth);
  max_ = std::max(max_, depth);
  peak_ = std::max(peak_, depth);
}

void QueueGauge::restart(Duration time) {
  since_ = start_ = time;
  max_ = depth_;
  area_ = 0;
  buckets_.clear();
}

uint64_t QueueGauge::take_recent_max() {
  return std::exchange(recent_max_, depth_);
}

uint64_t QueueGauge::mean() const {
  return since_ == start_ ? depth_
                          : static_cast<uint64_t>(area_ / static_cast<double>((since_ - start_).count()));
}

uint64_t QueueGauge::percentile(double share) const {
  auto above = std::chrono::round<Duration>((1 - share) * (since_ - start_));
  for (size_t bucket = buckets_.size(); bucket-- > 0;) {
    above -= buckets_[bucket];
    if (above < Duration{}) return std::min(top_of(bucket), max_);
  }
  return 0;
}

}  // namespace hicain::sim
