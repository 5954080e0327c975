// The names and addresses of a lab's nodes. Nodes count from 1. A port's index counts from 0,
// through all the adapters of its node.
#pragma once

#include <fmt/format.h>

#include <string>

namespace hicain::lab {

inline constexpr const char* kSoftRoceDevice = "rxe0";

inline std::string node_name(unsigned node) {
  return fmt::format("node{}", node);
}

inline std::string adapter_device(unsigned adapter) {
  return fmt::format("hicain_ib{}", adapter);
}

inline std::string ethernet_interface(unsigned index) {
  return fmt::format("eth{}", index + 1);
}

inline std::string infiniband_interface(unsigned index) {
  return fmt::format("ib{}", index);
}

inline std::string node_address(unsigned node, unsigned index = 0) {
  return fmt::format("10.{}.{}.{}", index, node / 256, node % 256);
}

inline unsigned prefix_length(unsigned nodes) {
  return nodes > 254 ? 16 : 24;
}

// On the direct link that `hicain bench` adds for Soft-RoCE.
inline std::string baseline_address(unsigned node) {
  return fmt::format("10.255.0.{}", node);
}

}  // namespace hicain::lab
