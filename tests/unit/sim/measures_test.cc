// The gauge and the timeline, against plain lists of all that they were told.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>

#include "sim/queue_gauge.h"
#include "sim/tables.h"
#include "sim/timeline.h"

namespace hicain::sim {
namespace {

using namespace std::chrono_literals;

RC_GTEST_PROP(QueueGauge, AgreesWithTheSortedDepths, ()) {
  auto depths = *rc::gen::container<std::vector<uint64_t>>(200, rc::gen::inRange<uint64_t>(0, 30'000'000));
  QueueGauge gauge;
  gauge.set(40'000'000, 0us);
  gauge.set(depths.front(), 5us);
  gauge.restart(5us);
  Duration time = 5us;
  for (const uint64_t depth : depths) gauge.set(depth, std::exchange(time, time + 1us));
  gauge.close(time);

  std::ranges::sort(depths);
  RC_ASSERT(gauge.peak() == 40'000'000U);
  RC_ASSERT(gauge.max() == depths.back());
  RC_ASSERT(gauge.mean() == std::accumulate(depths.begin(), depths.end(), uint64_t{0}) / depths.size());
  const uint64_t exact = depths[189];
  RC_ASSERT(gauge.percentile(0.95) >= exact && gauge.percentile(0.95) <= exact + exact / 64);
}

TEST(Timeline, KeepsSumsAndPeaksAsItThins) {
  Timeline timeline(3, 1us);
  const auto values_at = [](Duration time) {
    return std::array<uint64_t, 3>{static_cast<uint64_t>(time.count()), time == 150us ? 9U : 1U, 0};
  };
  while (timeline.next_time() < 3001us) timeline.add(values_at(timeline.next_time()));
  timeline.finish(values_at(3001us), 3001us);

  EXPECT_EQ(timeline.interval(), 8us);
  EXPECT_EQ(timeline.gbps(0), std::vector<double>(376, 8));
  std::vector<double> peaks(376, 1);
  peaks[150 / 8] = 9;
  EXPECT_EQ(timeline.peaks(1), peaks);
  EXPECT_EQ(timeline.increases(2), std::vector<double>(376, 0));
}

TEST(Tables, RoundIntoTheNextUnit) {
  EXPECT_EQ(show_bytes(999), "999 B");
  EXPECT_EQ(show_bytes(76'600), "76.6 KB");
  EXPECT_EQ(show_bytes(999'999), "1.00 MB");
  EXPECT_EQ(show_time(1'234'567ns), "1.235 ms");
}

}  // namespace
}  // namespace hicain::sim
