// Chooses how much of a frame to keep, and carves places for frames out of large blocks.
#include "sim/frame_store.h"

#include <cstring>
#include <memory>
#include <new>

namespace hicain::sim {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kBlockBytes = size_t{256} << 10;

}  // namespace

StoredFrame* FrameStore::keep(size_t size, Crc crc, Time due) {
  Shelf shelf = kHeads;
  if (size > kHeadBytes && size <= kSmallBytes) shelf = kSmall;
  // A CRC covers every byte. Only a fault that damages a frame gives it one.
  if (size > kSmallBytes && crc == Crc::kPresent) shelf = kWhole;
  if (spare_[shelf] == nullptr) grow(shelf);

  StoredFrame* frame = std::exchange(spare_[shelf], spare_[shelf]->next);
  *frame = {.due = due,
            .size = static_cast<uint16_t>(size),
            .kept = static_cast<uint16_t>(shelf == kHeads ? std::min(size, kHeadBytes) : size),
            .shelf = shelf,
            .crc = crc};
  if (shelf == kHeads) {
    std::memcpy(frame->bytes(), scratch_.data(), kHeadBytes);
  } else {
    std::memcpy(frame->bytes(), scratch_.data(), size);
  }
  return frame;
}

void FrameStore::grow(Shelf shelf) {
  constexpr std::array<size_t, kShelves> kRoom = {kHeadBytes, kSmallBytes, kMaxFrameSize};
  const size_t stride = (sizeof(StoredFrame) + kRoom[shelf] + kCacheLine - 1) / kCacheLine * kCacheLine;
  // The block's tail is what a reader finds in the blank part of its last frames.
  std::vector<uint8_t>& block = blocks_.emplace_back(kCacheLine + kBlockBytes + kMaxFrameSize);
  void* start = block.data();
  size_t space = block.size();
  auto* first = static_cast<uint8_t*>(std::align(kCacheLine, kBlockBytes, start, space));
  for (size_t index = kBlockBytes / stride; index-- > 0;) {
    shelve(new (first + index * stride) StoredFrame{.shelf = shelf});
  }
}

}  // namespace hicain::sim
