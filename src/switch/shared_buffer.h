// The accounts of the buffer that a switch's ports share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

namespace hicain::switching {

class SharedBuffer {
 public:
  // What has come in by one port, on one priority, and has not left yet.
  struct Share {
    size_t bytes = 0;
    size_t in_headroom = 0;
    size_t largest_frame = 0;
  };

  void resize(size_t size, double alpha) {
    size_ = size;
    alpha_ = alpha;
  }
  [[nodiscard]] size_t size() const { return size_; }

  // Whether a queue or a share that holds `bytes` may take a frame. Its limit is `fixed`, or else shrinks as
  // the buffer fills.
  [[nodiscard]] bool has_room(size_t bytes, size_t frame_size, std::optional<size_t> fixed = {}) const {
    const size_t free = size_ - std::min(used_, size_);
    return frame_size <= free &&
           bytes + frame_size <= fixed.value_or(static_cast<size_t>(alpha_ * static_cast<double>(free)));
  }
  // A pause ends two frames below where it began.
  [[nodiscard]] bool may_resume(const Share& share, std::optional<size_t> fixed) const {
    return share.in_headroom == 0 &&
           (share.bytes == 0 || has_room(share.bytes, 2 * share.largest_frame, fixed));
  }

  void take(Share& share, size_t frame_size, bool from_headroom) {
    share.largest_frame = std::max(share.largest_frame, frame_size);
    (from_headroom ? share.in_headroom : share.bytes) += frame_size;
    if (!from_headroom) used_ += frame_size;
  }
  // Headroom is freed first, whichever frame leaves.
  void release(Share& share, size_t frame_size) {
    const size_t from_headroom = std::min(frame_size, share.in_headroom);
    share.in_headroom -= from_headroom;
    share.bytes -= frame_size - from_headroom;
    used_ -= frame_size - from_headroom;
  }

 private:
  size_t size_ = 0;
  size_t used_ = 0;
  double alpha_ = 1;
};

}  // namespace hicain::switching
