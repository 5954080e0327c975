// Big-endian fields at any alignment.
#pragma once

#include <endian.h>

#include <concepts>
#include <cstdint>
#include <cstring>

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

}  // namespace hicain::wire
