#include "pci/ring.h"

#include <atomic>
#include <bit>
#include <vector>

namespace hicain::pci {

tl::expected<Ring, hicain_status> Ring::open(nic::Memory& memory, nic::ExtentBudget& budget,
                                             const hicain_ring_spec& spec, const RingRule& rule) {
  if (!std::has_single_bit(spec.entries) || spec.entries > rule.max_entries ||
      spec.stride < rule.min_stride || spec.stride > rule.max_stride || spec.stride % sizeof(uint64_t) != 0) {
    return tl::make_unexpected(HICAIN_INVALID);
  }
  nic::Buffer buffer(memory, budget);
  const hicain_status status = buffer.load(spec.buffer.extents, spec.buffer.extent_count);
  if (status != HICAIN_OK) return tl::make_unexpected(status);
  if (buffer.size() < sizeof(hicain_ring) + uint64_t{spec.entries} * spec.stride) {
    return tl::make_unexpected(HICAIN_INVALID);
  }
  Ring ring(std::move(buffer), spec.entries, spec.stride);
  if (!ring.load(offsetof(hicain_ring, guest_index))) return tl::make_unexpected(HICAIN_BAD_ADDRESS);
  return ring;
}

std::optional<uint32_t> Ring::load(size_t field) const {
  uint32_t value = 0;
  if (!buffer_.read(field, nic::bytes_of(value))) return std::nullopt;
  std::atomic_thread_fence(std::memory_order_acquire);
  return value;
}

// A guest that has taken the ring's memory away misses only its own news.
void Ring::store(size_t field, uint32_t value) const {
  std::atomic_thread_fence(std::memory_order_release);
  static_cast<void>(buffer_.write(field, nic::bytes_of(value)));
}

void Ring::publish() const {
  store(offsetof(hicain_ring, device_index), position_);
}

std::optional<uint32_t> Ring::available(uint32_t enough) {
  if (guest_index_ - position_ < enough) {
    const auto index = load(offsetof(hicain_ring, guest_index));
    if (!index || *index - position_ > entries_) return std::nullopt;
    guest_index_ = *index;
  }
  return guest_index_ - position_;
}

bool Ring::has_room() {
  if (position_ - guest_index_ < entries_) return true;
  const auto index = load(offsetof(hicain_ring, guest_index));
  if (!index || position_ - *index >= entries_) return false;
  guest_index_ = *index;
  return true;
}

bool Ring::want_doorbell(bool wanted) {
  if (wanted == wants_doorbell_) return false;
  wants_doorbell_ = wanted;
  store(offsetof(hicain_ring, wants_doorbell), wanted ? 1 : 0);
  // Pairs with the guest's fence: either it sees the wish, or we see its entries.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return true;
}

bool Ring::take_notification(bool solicited) {
  // Pairs with the guest's fence: either it sees the entries, or we see its request.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const uint32_t arm = load(offsetof(hicain_ring, arm)).value_or(used_arm_);
  const uint32_t kind = arm & HICAIN_ARM_KIND_MASK;
  if (arm == used_arm_ || !(kind == HICAIN_ARM_NEXT || (kind == HICAIN_ARM_SOLICITED && solicited)))
    return false;
  used_arm_ = arm;
  return true;
}

void Ring::rewind() {
  position_ = guest_index_ = 0;
  store(offsetof(hicain_ring, guest_index), 0);
}

hicain_status Ring::move_to(Ring next, Producer producer) {
  hicain_ring header{};
  if (!buffer_.read(0, nic::bytes_of(header))) return HICAIN_BAD_ADDRESS;
  const uint32_t oldest = producer == Producer::kGuest ? position_ : header.guest_index;
  const uint32_t end = producer == Producer::kGuest ? header.guest_index : position_;
  if (next.stride_ != stride_ || end - oldest > std::min(entries_, next.entries_)) return HICAIN_INVALID;

  std::vector<uint8_t> entry(stride_);
  for (uint32_t index = oldest; index != end; ++index) {
    if (!read(index, entry) || !next.write(index, entry)) return HICAIN_BAD_ADDRESS;
  }
  if (!next.buffer_.write(0, nic::bytes_of(header))) return HICAIN_BAD_ADDRESS;
  buffer_ = std::move(next.buffer_);
  entries_ = next.entries_;
  guest_index_ = header.guest_index;
  return HICAIN_OK;
}

}  // namespace hicain::pci
