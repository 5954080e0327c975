// The next event of each of a fixed set of slots, and which of them comes first.
#pragma once

#include <bit>
#include <vector>

#include "base/time.h"

namespace hicain::switching {

// A tournament tree: unlike a heap it is updated with no branch that depends on the times.
class Agenda {
 public:
  explicit Agenda(size_t slots) : leaves_(std::bit_ceil(slots)), tree_(2 * leaves_) {
    for (size_t slot = 0; slot < leaves_; ++slot) tree_[leaves_ + slot].slot = slot;
  }

  // Of two at the same time, the lower slot.
  [[nodiscard]] Time first_time() const { return Time(Duration(tree_[1].time)); }
  [[nodiscard]] size_t first_slot() const { return tree_[1].slot; }

  void set(size_t slot, Time time) {
    size_t node = leaves_ + slot;
    Entry best{static_cast<uint64_t>(time.time_since_epoch().count()), slot};
    if (tree_[node].time == best.time) return;
    for (; node > 1; node /= 2) {
      tree_[node] = best;
      const Entry other = tree_[node ^ 1];
      const uint64_t loses = -static_cast<uint64_t>(other.time < best.time + (node & 1));
      best.time ^= (best.time ^ other.time) & loses;
      best.slot ^= (best.slot ^ other.slot) & loses;
    }
    tree_[1] = best;
  }

 private:
  struct Entry {
    uint64_t time = kNever.time_since_epoch().count();
    uint64_t slot = 0;
  };

  size_t leaves_;
  std::vector<Entry> tree_;
};

}  // namespace hicain::switching
