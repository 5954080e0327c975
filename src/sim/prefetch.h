// A large lab does not fit the processor's cache, so what is needed next is asked for ahead of time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hicain::sim {

inline constexpr size_t kCacheLine = 64;

// Any address will do, since nothing is read.
inline void prefetch(const void* start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (size_t offset = 0; offset < size; offset += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));
  }
}

}  // namespace hicain::sim
