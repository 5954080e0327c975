// How a port sorts frames into priorities, and shares its time among them. Switches and adapters do it alike.
#pragma once

#include <array>

#include "base/line.h"
#include "wire/bytes.h"
#include "wire/ip.h"

namespace hicain {

inline constexpr unsigned kPriorities = 8;
inline constexpr unsigned kDscps = 64;

// A bit for each priority.
using Priorities = uint8_t;

template <typename T>
using PerPriority = std::array<T, kPriorities>;

enum class Trust : uint8_t { kDscp, kPcp };

struct Classifier {
  Trust trust = Trust::kDscp;
  std::array<uint8_t, kDscps> priority_of_dscp = [] {
    std::array<uint8_t, kDscps> map{};
    for (unsigned dscp = 0; dscp < kDscps; ++dscp) map[dscp] = dscp / kPriorities;
    return map;
  }();

  bool operator==(const Classifier&) const = default;

  // What is not IP goes by its tag, and what has no tag is priority 0.
  [[nodiscard]] unsigned priority(std::optional<uint8_t> traffic_class, std::optional<uint16_t> tci) const {
    if (trust == Trust::kDscp && traffic_class) return priority_of_dscp[*traffic_class >> 2] % kPriorities;
    return tci.value_or(0) >> wire::kVlanPriorityShift;
  }
  [[nodiscard]] unsigned priority(std::span<const uint8_t> frame) const {
    std::array<uint8_t, wire::kTrafficClassSpan> copy{};
    const auto head = wire::copy_start(frame, copy);
    const auto header = wire::parse_ethernet(head);
    return header ? priority(wire::traffic_class_of(*header, head), header->tci) : 0;
  }
};

// IEEE 802.1Qaz. A class of weight 0 is strict: it goes before every weighted class, and before lower ones.
struct Ets {
  PerPriority<uint8_t> class_of = {0, 1, 2, 3, 4, 5, 6, 7};
  // By class, in percent. At first no data starves other data, while CNPs (6) and control (7) overtake it.
  PerPriority<uint8_t> weight = {17, 17, 17, 17, 16, 16, 0, 0};

  bool operator==(const Ets&) const = default;
};

struct Qos {
  Classifier classifier;
  Priorities pfc = 0;
  Ets ets;

  bool operator==(const Qos&) const = default;
};

}  // namespace hicain
