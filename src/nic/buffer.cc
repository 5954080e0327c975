#include "nic/buffer.h"

#include <limits>
#include <utility>

namespace hicain::nic {

hicain_status Buffer::load(uint64_t list, uint32_t count) {
  clear();
  const hicain_status status = count > budget_->left ? HICAIN_NO_RESOURCES : append_list(list, count);
  if (status != HICAIN_OK) clear();
  return status;
}

hicain_status Buffer::append_list(uint64_t list, uint32_t count) {
  bool after_link = false;
  while (count > 0) {
    hicain_extent extent{};
    if (!memory_->read(list, bytes_of(extent))) return HICAIN_BAD_ADDRESS;
    const bool is_link = extent.length == 0;
    if (std::exchange(after_link, is_link) && is_link) return HICAIN_INVALID;
    if (is_link) {
      list = extent.addr;
      continue;
    }
    if (const hicain_status status = append(extent); status != HICAIN_OK) return status;
    list += sizeof extent;
    --count;
  }
  return HICAIN_OK;
}

hicain_status Buffer::append(hicain_extent extent) {
  if (extent.length > std::numeric_limits<uint64_t>::max() - std::max<uint64_t>(size_, extent.addr)) {
    return HICAIN_INVALID;
  }
  const uint64_t bias = extent.addr - size_;
  if (runs_.empty() || runs_.back().bias != bias) {
    if (budget_->left == 0) return HICAIN_NO_RESOURCES;
    --budget_->left;
    runs_.push_back({.bias = bias});
  }
  runs_.back().end = size_ += extent.length;
  return HICAIN_OK;
}

void Buffer::clear() {
  budget_->left += runs_.size();
  runs_ = std::vector<Run>();
  size_ = 0;
  hint_ = 0;
}

bool Buffer::compare_swap(uint64_t offset, uint64_t& value, uint64_t desired) const {
  const Run* run = find(offset);
  return run->end - offset >= sizeof value && memory_->compare_swap(offset + run->bias, value, desired);
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(memory_, other.memory_);
  std::swap(budget_, other.budget_);
  std::swap(runs_, other.runs_);
  std::swap(size_, other.size_);
  std::swap(hint_, other.hint_);
}

}  // namespace hicain::nic
