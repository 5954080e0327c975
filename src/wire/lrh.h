// InfiniBand's local route header, and the variant CRC that guards a packet on each link.
#pragma once

#include <cstdint>
#include <span>

#include "wire/bytes.h"
#include "wire/ids.h"

namespace hicain::wire {

inline constexpr size_t kLrhSize = 8;
inline constexpr size_t kVcrcSize = 2;
inline constexpr uint8_t kManagementVl = 15;

// What follows the LRH. The two raw kinds are not supported.
enum class NextHeader : uint8_t { kRaw, kRawIpv6, kBth, kGrh };

struct Lrh {
  uint8_t vl = 0;
  uint8_t version = 0;
  uint8_t sl = 0;
  NextHeader next = NextHeader::kBth;
  Lid dlid{};
  uint16_t words = 0;  // from the LRH through the ICRC
  Lid slid{};

  static Lrh from(const uint8_t* raw) {
    return {.vl = static_cast<uint8_t>(raw[0] >> 4),
            .version = static_cast<uint8_t>(raw[0] & 0x0f),
            .sl = static_cast<uint8_t>(raw[1] >> 4),
            .next = static_cast<NextHeader>(raw[1] & 3),
            .dlid = Lid{load_be<uint16_t>(raw + 2)},
            .words = static_cast<uint16_t>(load_be<uint16_t>(raw + 4) & 0x7ff),
            .slid = Lid{load_be<uint16_t>(raw + 6)}};
  }

  // Whether this begins a transport packet in a frame of that size.
  [[nodiscard]] bool describes(size_t frame_size) const {
    return version == 0 && next >= NextHeader::kBth && size_t{words} * 4 + kVcrcSize == frame_size;
  }
};

// The ICRC does not cover the VL, but the VCRC does.
inline void set_vl(std::span<uint8_t> frame, uint8_t vl) {
  frame[0] = vl << 4 | (frame[0] & 0x0f);
}

uint16_t compute_vcrc(std::span<const uint8_t> bytes);
// A frame runs from its LRH through its VCRC.
bool vcrc_is_right(std::span<const uint8_t> frame);
void seal_vcrc(std::span<uint8_t> frame);

}  // namespace hicain::wire
