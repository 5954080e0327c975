// A ring cable between two processes: shared memory, and a bell to wake each end.
#pragma once

#include <memory>
#include <vector>

#include "base/ring_cable.h"
#include "runtime/event_loop.h"

namespace hicain::link {

class SharedCable final : public RingCable {
 public:
  static constexpr size_t kLaneBytes = size_t{512} << 10;

  // The switch's end, in fresh memory.
  static Result<std::unique_ptr<SharedCable>> create(runtime::EventLoop& loop,
                                                     size_t lane_bytes = kLaneBytes);
  // The adapter's end, from the other end's descriptors().
  static Result<std::unique_ptr<SharedCable>> join(runtime::EventLoop& loop, std::vector<runtime::Fd> fds,
                                                   size_t lane_bytes);
  ~SharedCable() override;

  [[nodiscard]] std::vector<int> descriptors() const;

 private:
  static Result<std::unique_ptr<SharedCable>> map(runtime::EventLoop& loop, std::vector<runtime::Fd> fds,
                                                  size_t lane_bytes, End end);
  SharedCable(std::span<uint8_t> mapping, std::vector<runtime::Fd> fds, size_t lane_bytes, End end);

  std::span<uint8_t> mapping_;
  std::vector<runtime::Fd> fds_;
  runtime::Watch bell_watch_;
};

}  // namespace hicain::link
