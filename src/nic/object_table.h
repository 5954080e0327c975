// Objects of one kind, found by the number that their creator chose.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "hicain/commands.h"

namespace hicain::nic {

template <typename T, uint32_t Limit>
class ObjectTable {
 public:
  [[nodiscard]] T* find(uint32_t number) const {
    return number < slots_.size() ? slots_[number].get() : nullptr;
  }

  // Whether an object could be added under this number.
  [[nodiscard]] hicain_status check_free(uint32_t number) const {
    if (number >= Limit) return HICAIN_INVALID;
    return find(number) ? HICAIN_EXISTS : HICAIN_OK;
  }

  // After check_free().
  template <typename... Args>
  T& emplace(uint32_t number, Args&&... args) {
    if (number >= slots_.size()) slots_.resize(number + 1);
    slots_[number] = std::make_unique<T>(std::forward<Args>(args)...);
    return *slots_[number];
  }

  void erase(uint32_t number) { slots_[number].reset(); }
  void clear() { slots_.clear(); }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& slot : slots_) {
      if (slot) visit(*slot);
    }
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
};

}  // namespace hicain::nic
