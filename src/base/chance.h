// Seeded chance. The standard's distributions differ between libraries, and a seed must mean the same
// everywhere.
#pragma once

#include <random>

namespace hicain {

inline bool happens(std::mt19937_64& random, double probability) {
  return probability > 0 && static_cast<double>(random() >> 11) * 0x1p-53 < probability;
}

}  // namespace hicain
