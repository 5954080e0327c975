// What a node calls its adapters and interfaces. A port's index counts from 0, through all the adapters.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "hicain/network.h"

namespace hicain::host {

inline std::string device_name(unsigned adapter) {
  return "hicain_ib" + std::to_string(adapter);
}

inline std::string interface_name(unsigned index, bool infiniband) {
  return infiniband ? "ib" + std::to_string(index) : "eth" + std::to_string(index + 1);
}

constexpr unsigned interface_index(unsigned index, bool infiniband) {
  return (infiniband ? HICAIN_INFINIBAND_IFINDEX : HICAIN_ETHERNET_IFINDEX) + index;
}

constexpr std::array<uint8_t, 4> usual_address(unsigned node, unsigned index) {
  return {10, static_cast<uint8_t>(index), static_cast<uint8_t>(node / 256),
          static_cast<uint8_t>(node % 256)};
}

}  // namespace hicain::host
