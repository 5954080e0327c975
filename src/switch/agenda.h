// The next event of each of a fixed set of slots, and which of them comes first.
#pragma once

#include <bit>
#include <vector>

#include "base/time.h"

namespace hicain::switching {

// A tournament tree: unlike a heap it is updated with no branch that depends on the times.
class Agenda {
 public:
  explicit Agenda(size_t slots) : leaves_(std::bit_ceil(slots)), tree_(2 * leaves_, entry_of(0, kNever)) {
    for (size_t slot = 0; slot < leaves_; ++slot) tree_[leaves_ + slot] = entry_of(slot, kNever);
  }

  // Of two at the same time, the lower slot.
  [[nodiscard]] Time first_time() const { return Time(Duration(static_cast<int64_t>(tree_[1] >> 64))); }
  [[nodiscard]] size_t first_slot() const { return static_cast<size_t>(tree_[1]); }

  void set(size_t slot, Time time) {
    size_t node = leaves_ + slot;
    Entry best = entry_of(slot, time);
    if (tree_[node] == best) return;
    for (; node > 1; node /= 2) {
      tree_[node] = best;
      const Entry other = tree_[node ^ 1];
      best = other < best ? other : best;
    }
    tree_[1] = best;
  }

 private:
  // The time above the slot, so that one comparison orders two.
  using Entry = __uint128_t;

  static Entry entry_of(size_t slot, Time time) {
    return Entry{static_cast<uint64_t>(time.time_since_epoch().count())} << 64 | slot;
  }

  size_t leaves_;
  std::vector<Entry> tree_;
};

}  // namespace hicain::switching
