// The frames of priority flow control, IEEE 802.1Qbb.
#pragma once

#include "wire/ethernet.h"

namespace hicain::wire {

inline constexpr uint16_t kEthertypeMacControl = 0x8808;
// A quantum is the time of this many bytes.
inline constexpr size_t kPauseQuantumBytes = 64;
inline constexpr uint16_t kLongestPause = 0xffff;

struct Pause {
  uint8_t priorities = 0;            // a bit for each that the frame speaks of
  std::array<uint16_t, 8> quanta{};  // zero ends a pause

  // Stops some priorities for as long as a frame can, and lets others go.
  static Pause of(uint8_t stopped, uint8_t resumed);
};

using PauseFrame = std::array<uint8_t, kMinFrameSize>;

std::optional<Pause> parse_pause(std::span<const uint8_t> frame);
PauseFrame emit_pause(const Pause& pause, const Mac& source);

}  // namespace hicain::wire
