// Big-endian fields at any alignment.
#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <span>

namespace hicain::wire {

template <std::unsigned_integral T>
T swap_be(T value) {
  if constexpr (sizeof(T) == 2) return htobe16(value);
  if constexpr (sizeof(T) == 4) return htobe32(value);
  if constexpr (sizeof(T) == 8) return htobe64(value);
  return value;
}

template <std::unsigned_integral T>
T load_be(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return swap_be(value);
}

template <std::unsigned_integral T>
void store_be(uint8_t* to, T value) {
  value = swap_be(value);
  std::memcpy(to, &value, sizeof value);
}

// Copies as much of the frame as fits, and returns the copy. A compiler that knows only that a copy is short
// makes it with a string instruction, which is several times slower than pieces of a fixed size.
template <size_t Size>
std::span<const uint8_t> copy_start(std::span<const uint8_t> frame, std::array<uint8_t, Size>& to) {
  constexpr size_t kPiece = 16;
  const size_t size = std::min(frame.size(), Size);
  if (size == Size) {
    std::memcpy(to.data(), frame.data(), Size);
  } else if (size < kPiece) {
    std::ranges::copy(frame, to.begin());
  } else {
    for (size_t at = 0; at < size; at += kPiece) {
      const size_t start = std::min(at, size - kPiece);
      std::memcpy(&to[start], &frame[start], kPiece);
    }
  }
  return std::span(to).first(size);
}

}  // namespace hicain::wire
