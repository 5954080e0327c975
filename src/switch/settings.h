// What can be set on a switch and its ports.
#pragma once

#include <optional>

#include "base/qos.h"

namespace hicain::switching {

// A frame that leaves `min_bytes` or less behind it in its queue is never marked, and one that leaves more
// than `max_bytes` always. Between the two the chance grows evenly to `probability`.
struct Ecn {
  bool enabled = false;
  size_t min_bytes = 32768;
  size_t max_bytes = 327680;
  double probability = 0.1;

  bool operator==(const Ecn&) const = default;
};

struct PortSettings {
  Line line;
  Qos qos;
  Ecn ecn;
  // For each lossless priority: room for what arrives once a pause is sent. By default, what the line needs.
  std::optional<size_t> headroom;
  // The bytes of a lossless priority at which a pause is sent. By default, a share of the free buffer.
  std::optional<size_t> pause_threshold;
  // A queue that is paused for this long drops its frames, for as long again. Zero is never.
  Duration watchdog = std::chrono::seconds(1);

  bool operator==(const PortSettings&) const = default;
};

// The buffer that a switch's ports share. Headroom comes on top.
struct BufferSettings {
  // By default, 2.4 ms of the fastest port, and from 2 MB to 32 MB.
  std::optional<size_t> size;
  // A lossy queue, or what a port has brought in on a lossless priority, may take alpha times what is free.
  double alpha = 1;

  bool operator==(const BufferSettings&) const = default;
};

inline constexpr size_t kMinBufferSize = size_t{64} << 10;
inline constexpr size_t kMaxBufferSize = size_t{256} << 20;

}  // namespace hicain::switching
