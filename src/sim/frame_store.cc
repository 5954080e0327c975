// Carves places for frames out of large blocks.
#include "sim/frame_store.h"

#include <memory>
#include <new>

namespace hicain::sim {
namespace {

constexpr size_t kBlockBytes = size_t{96} << 10;

}  // namespace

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
