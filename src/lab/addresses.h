// The names and addresses of a lab's nodes. Nodes count from 1.
#pragma once

#include <fmt/format.h>

#include <string>

namespace hicain::lab {

inline constexpr const char* kAdapterDevice = "hicain_ib0";
inline constexpr const char* kSoftRoceDevice = "rxe0";

inline std::string node_name(unsigned node) {
  return fmt::format("node{}", node);
}

inline std::string node_address(unsigned node) {
  return fmt::format("10.0.{}.{}", node / 256, node % 256);
}

// On the direct link that `hicain bench` adds for Soft-RoCE.
inline std::string baseline_address(unsigned node) {
  return fmt::format("10.1.0.{}", node);
}

}  // namespace hicain::lab
