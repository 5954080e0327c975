// What a port's host has chosen for it. Where it has not, the port does as its switch port does.
#pragma once

#include "base/dcqcn_settings.h"
#include "base/qos.h"

namespace hicain::nic {

// A lossless priority is paused while the frames that the network stack has not taken fill its buffer.
struct ReceiveBuffers {
  static constexpr uint32_t kDefaultSize = 128 << 10;
  // A cable holds little more.
  static constexpr uint32_t kMaxSize = 256 << 10;

  PerPriority<uint8_t> buffer_of = {0, 1, 2, 3, 4, 5, 6, 7};
  PerPriority<uint32_t> size = {kDefaultSize, kDefaultSize, kDefaultSize, kDefaultSize,
                                kDefaultSize, kDefaultSize, kDefaultSize, kDefaultSize};

  bool operator==(const ReceiveBuffers&) const = default;
};

struct Choices {
  std::optional<Classifier> classifier;
  std::optional<Priorities> pfc;
  std::optional<Ets> ets;
  PerPriority<BitRate> max_rate{};  // by class
  ReceiveBuffers buffers;
  DcqcnChoices dcqcn{};

  bool operator==(const Choices&) const = default;
};

}  // namespace hicain::nic
