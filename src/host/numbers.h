// Hands out the numbers of an adapter's objects.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

namespace hicain::host {

class Numbers {
 public:
  // While there are fresh numbers, one comes back into use only after `rest` others have been given back.
  Numbers(uint32_t first, uint32_t limit, uint32_t rest = 0)
      : count_(limit - first), next_(first), limit_(limit), rest_(rest) {}

  [[nodiscard]] uint32_t count() const { return count_; }

  std::optional<uint32_t> take() {
    if (free_.size() <= rest_ && next_ < limit_) return next_++;
    if (free_.empty()) return std::nullopt;
    const uint32_t number = free_.front();
    free_.pop_front();
    return number;
  }

  void give_back(uint32_t number) { free_.push_back(number); }

 private:
  uint32_t count_;
  uint32_t next_;
  uint32_t limit_;
  uint32_t rest_;
  std::deque<uint32_t> free_;
};

}  // namespace hicain::host
