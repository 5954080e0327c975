// Puts the rings of an in-process cable on the heap.
#include "base/queue_cable.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>

#include "base/ring_cable.h"

namespace hicain {
namespace {

class QueueEnd final : public RingCable {
 public:
  QueueEnd(std::shared_ptr<uint8_t> memory, size_t lane_bytes, End end)
      : RingCable(memory.get(), lane_bytes, end), memory_(std::move(memory)) {
    carry_trains();
  }

 private:
  std::shared_ptr<uint8_t> memory_;
};

// calloc leaves large blocks untouched, so a lane that is never used costs no memory.
std::shared_ptr<uint8_t> allocate_zeros(size_t size) {
  size_t space = size + RingCable::kAlignment;
  void* start = std::calloc(space, 1);
  if (start == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> block(start, std::free);
  return {block, static_cast<uint8_t*>(std::align(RingCable::kAlignment, size, start, space))};
}

}  // namespace

std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>> make_queue_cable(size_t bytes_per_lane) {
  const size_t lane_bytes =
      std::bit_ceil(std::clamp(bytes_per_lane, RingCable::kMinLaneBytes, RingCable::kMaxLaneBytes));
  const auto memory = allocate_zeros(RingCable::memory_size(lane_bytes));
  return {std::make_unique<QueueEnd>(memory, lane_bytes, RingCable::End::kFirst),
          std::make_unique<QueueEnd>(memory, lane_bytes, RingCable::End::kSecond)};
}

}  // namespace hicain
