// Time as the core sees it: a number that it is told, never one that it reads.
#pragma once

#include <chrono>

namespace hicain {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Time kNever = Time::max();

}  // namespace hicain
