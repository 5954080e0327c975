// How fast a cable is, and how long.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/time.h"

namespace hicain {

// Bits a second. Zero is no limit.
using BitRate = uint64_t;

inline constexpr BitRate kMbps = 1'000'000;
inline constexpr BitRate kGbps = 1000 * kMbps;
inline constexpr BitRate kMinRate = kMbps;
inline constexpr BitRate kMaxRate = 1600 * kGbps;
// What a port with no limit reports.
inline constexpr BitRate kNominalRate = 100 * kGbps;
inline constexpr Duration kMaxCableDelay = std::chrono::seconds(1);

// On Ethernet a frame also takes the time of its FCS, its preamble and the gap after it.
inline constexpr size_t kEthernetOverhead = 4 + 8 + 12;

struct Line {
  BitRate rate = 0;
  Duration delay{};

  bool operator==(const Line&) const = default;
  [[nodiscard]] bool takes_time() const { return rate != 0 || delay != Duration{}; }
};

// How many bytes cross at `rate` in `span`.
constexpr size_t bytes_in(Duration span, BitRate rate) {
  return static_cast<size_t>(static_cast<double>(span.count()) * static_cast<double>(rate) / 8e9);
}

}  // namespace hicain
