// Holds the frames that are on the cables of a simulated lab, and of a large frame only its headers.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/cable.h"
#include "sim/prefetch.h"

namespace hicain::sim {

// Its bytes follow it in memory.
struct StoredFrame {
  StoredFrame* next = nullptr;
  Time due;
  uint16_t size = 0;
  uint16_t kept = 0;
  uint8_t shelf = 0;
  Crc crc = Crc::kDeferred;

  [[nodiscard]] uint8_t* bytes() { return reinterpret_cast<uint8_t*>(this + 1); }
  // All `size` bytes may be read, but the blank ones mean nothing.
  [[nodiscard]] Frame view() {
    return {.bytes = {bytes(), size}, .crc = crc, .blank = static_cast<uint16_t>(size - kept), .due = due};
  }
};

// The place last freed is the next one used, so the frames in flight stay in the processor's cache.
class FrameStore {
 public:
  // More than the headers of any RDMA write that the simulation sends.
  static constexpr size_t kHeadBytes = 104;
  static constexpr size_t kHeadSlot = sizeof(StoredFrame) + kHeadBytes;
  // A management datagram with every header fits.
  static constexpr size_t kSmallBytes = 360;

  // Where the next frame is built, whichever cable it is for.
  [[nodiscard]] std::span<uint8_t> scratch(size_t size) { return {scratch_.data(), size}; }
  // Stores the frame that was built.
  StoredFrame* keep(size_t size, Crc crc, Time due) {
    Shelf shelf = size > kHeadBytes && size <= kSmallBytes ? kSmall : kHeads;
    // A CRC covers every byte. Only a fault that damages a frame gives it one.
    if (size > kSmallBytes && crc == Crc::kPresent) shelf = kWhole;
    if (spare_[shelf] == nullptr) grow(shelf);

    StoredFrame* frame = spare_[shelf];
    spare_[shelf] = std::exchange(frame->next, nullptr);
    prefetch(spare_[shelf], kHeadSlot);
    frame->due = due;
    frame->size = size;
    frame->crc = crc;
    if (shelf == kHeads) {
      frame->kept = std::min(size, kHeadBytes);
      std::memcpy(frame->bytes(), scratch_.data(), kHeadBytes);
    } else {
      frame->kept = size;
      std::memcpy(frame->bytes(), scratch_.data(), size);
    }
    return frame;
  }
  void release(StoredFrame* frame) {
    shelve(frame);
    ++released_;
  }
  [[nodiscard]] uint64_t frames_released() const { return released_; }

 private:
  enum Shelf : uint8_t { kHeads, kSmall, kWhole, kShelves };

  void shelve(StoredFrame* frame) { frame->next = std::exchange(spare_[frame->shelf], frame); }
  void grow(Shelf shelf);

  alignas(64) std::array<uint8_t, kMaxFrameSize> scratch_{};
  std::array<StoredFrame*, kShelves> spare_{};
  uint64_t released_ = 0;
  std::vector<std::vector<uint8_t>> blocks_;
};

}  // namespace hicain::sim
