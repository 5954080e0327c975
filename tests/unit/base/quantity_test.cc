// Percentages and durations as users type them.
#include "base/quantity.h"

#include <gtest/gtest.h>

namespace hicain {
namespace {

using namespace std::chrono_literals;

TEST(Quantity, ReadsPercentages) {
  for (const auto& [text, chance] :
       {std::pair{"1%", 0.01}, {"0.1%", 0.001}, {"0.1", 0.001}, {"100 %", 1}, {"0", 0}, {"1e-3%", 1e-5}}) {
    EXPECT_DOUBLE_EQ(parse_percentage(text).value_or(-1), chance) << text;
  }
}

TEST(Quantity, RefusesWhatIsNoPercentageAndQuotesIt) {
  for (const std::string text : {"", "%", "-1%", "100.1%", "1%%", "1ms", "nan", "inf", "1,5%", "1e999"}) {
    const auto result = parse_percentage(text);
    ASSERT_FALSE(result) << text;
    EXPECT_TRUE(result.error().starts_with("'" + text + "'")) << result.error();
  }
}

TEST(Quantity, ReadsDurations) {
  for (const auto& [text, duration] : {std::pair<const char*, Duration>{"1ms", 1ms},
                                       {"1.5 s", 1500ms},
                                       {"200USEC", 200us},
                                       {"7\u00b5s", 7us},
                                       {"3ns", 3ns},
                                       {"0", 0s}}) {
    EXPECT_EQ(parse_duration(text).value_or(-1ns).count(), duration.count()) << text;
  }
}

TEST(Quantity, RefusesWhatIsNoDuration) {
  for (const char* text : {"", "5", "ms", "-1ms", "1 parsec", "1%", "1e10s", "infs"}) {
    EXPECT_FALSE(parse_duration(text)) << text;
  }
}

TEST(Quantity, WritesDurationsInTheLargestUnit) {
  for (const char* text : {"0", "999ns", "1us", "1.5ms", "10s"}) {
    EXPECT_EQ(format_duration(parse_duration(text).value()), text);
  }
}

}  // namespace
}  // namespace hicain
