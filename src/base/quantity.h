// Numbers with units, as users type them.
#pragma once

#include <string_view>

#include "base/result.h"
#include "base/time.h"

namespace hicain {

// "0.1%", or just "0.1", gives 0.001.
Result<double> parse_percentage(std::string_view text);

// "1ms", "1.5 s", "200usec". Only zero may go without a unit.
Result<Duration> parse_duration(std::string_view text);
// In the largest unit that keeps the number at 1 or more.
std::string format_duration(Duration duration);

}  // namespace hicain
