// Something that watches the frames that cross a switch, such as a capture.
#pragma once

#include "base/cable.h"
#include "switch/counters.h"

namespace hicain::switching {

struct Path {
  PortId ingress = 0;
  std::span<const PortId> egresses;  // Empty for a frame that goes no further.
  // It waits in a queue of its one egress, and is recorded again as it leaves, as from kOwnPort and with any
  // mark.
  bool queued = false;
};

class Monitor {
 public:
  Monitor() = default;
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  virtual ~Monitor() = default;

  // While this is true the frame stays in its ingress lane. The monitor must see to it that the
  // switch is polled again.
  [[nodiscard]] virtual bool holds_up(const Path& path, const Frame& frame) const = 0;
  // Called once for each frame, as the switch takes it.
  virtual void record(const Path& path, const Frame& frame) = 0;
  // Ends a batch.
  virtual void flush() = 0;
};

}  // namespace hicain::switching
