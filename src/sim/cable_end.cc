// Queues frames at the far end of a simulated cable, within its credit.
#include "sim/cable_end.h"

#include <algorithm>

#include "base/lanes.h"

namespace hicain::sim {
namespace {

// An adapter copies somewhat more of a frame than is kept.
constexpr size_t kBytesRead = FrameStore::kHeadSlot + kCacheLine;

}  // namespace

void CableEnd::join(CableEnd& one, CableEnd& other, size_t credit) {
  one.peer_ = &other;
  other.peer_ = &one;
  one.credit_ = other.credit_ = credit;
}

// A frame is committed up to a step before it starts, and taken up to a step after it is due. The sender may
// be polled before the receiver, and so sees the credit one more step later.
size_t CableEnd::credit_for(const Line& line, Duration step) {
  return bytes_in(line.delay + 3 * step, line.rate) + 2 * kMaxFrameSize;
}

Time CableEnd::next_due() const {
  Time first = kNever;
  for_each_lane(readable_, [&](Lane lane) { first = std::min(first, lanes_[lane].first->due); });
  return first;
}

void CableEnd::prefetch_frames() const {
  for_each_lane(readable_, [this](Lane lane) {
    prefetch(lanes_[lane].first, kBytesRead);
    prefetch(lanes_[lane].second, kBytesRead);
  });
}

std::span<uint8_t> CableEnd::reserve(Lane lane, size_t size) {
  reserved_size_ = 0;
  if (!up() || size > kMaxFrameSize) return {};
  if (peer_->lanes_[lane].bytes + size > credit_) {
    peer_->awaited_ |= lane_bit(lane);
    return {};
  }
  reserved_lane_ = lane;
  reserved_size_ = size;
  return store_.scratch(size);
}

void CableEnd::commit(Crc crc, Time due) {
  if (reserved_size_ == 0) return;
  StoredFrame* frame = store_.keep(std::exchange(reserved_size_, 0), crc, due);
  Queue& queue = peer_->lanes_[reserved_lane_];
  if (queue.first == queue.last) queue.second = frame;
  (queue.first ? queue.last->next : queue.first) = frame;
  queue.last = frame;
  queue.bytes += frame->size;
  peer_->readable_ |= lane_bit(reserved_lane_);
  peer_->alarm_ = std::min(peer_->alarm_, due);
}

void CableEnd::pop(Lane lane) {
  Queue& queue = lanes_[lane];
  StoredFrame* frame = queue.first;
  if (frame == nullptr) return;
  queue.first = std::exchange(frame->next, popped_);
  popped_ = frame;
  queue.bytes -= frame->size;
  if (queue.first == nullptr) {
    readable_ &= ~lane_bit(lane);
  } else {
    queue.second = queue.first->next;
    prefetch(queue.second, kBytesRead);
  }
  if ((awaited_ & lane_bit(lane)) != 0) {
    awaited_ &= ~lane_bit(lane);
    peer_->alarm_ = Time{};
  }
}

void CableEnd::flush() {
  while (popped_) store_.release(std::exchange(popped_, popped_->next));
}

}  // namespace hicain::sim
