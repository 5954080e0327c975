// A ring in guest memory, in the format of abi/hicain/queues.h. The guest may change it at any time.
#pragma once

#include <cstddef>
#include <optional>
#include <tl/expected.hpp>

#include "hicain/commands.h"
#include "nic/buffer.h"

namespace hicain::pci {

// The shapes that a kind of ring may have.
struct RingRule {
  uint32_t min_stride;
  uint32_t max_stride;
  uint32_t max_entries;
};

class Ring {
 public:
  static tl::expected<Ring, hicain_status> open(nic::Memory& memory, nic::ExtentBudget& budget,
                                                const hicain_ring_spec& spec, const RingRule& rule);

  [[nodiscard]] uint32_t entries() const { return entries_; }
  [[nodiscard]] uint32_t stride() const { return stride_; }
  // The next entry that the device will take or fill.
  [[nodiscard]] uint32_t position() const { return position_; }
  void advance(uint32_t count = 1) { position_ += count; }
  // Shows the guest position() as device_index.
  void publish() const;

  // For a ring that the guest fills: its entries from position() on. The guest's index is read only if
  // fewer than `enough` are known. Nothing if that index is impossible.
  std::optional<uint32_t> available(uint32_t enough = 1);
  // For a ring that the device fills.
  bool has_room();

  [[nodiscard]] bool read(uint32_t index, std::span<uint8_t> to, uint32_t offset = 0) const {
    return buffer_.read(offset_of(index) + offset, to);
  }
  [[nodiscard]] bool write(uint32_t index, std::span<const uint8_t> from) const {
    return buffer_.write(offset_of(index), from);
  }

  // Returns true on a change, after which the guest's index needs another look.
  bool want_doorbell(bool wanted);
  // After publish(): whether the guest has asked to hear of these entries. Uses the request up.
  bool take_notification(bool solicited);
  // Starts again from entry 0.
  void rewind();

  enum class Producer : uint8_t { kGuest, kDevice };
  // Goes on in other memory, with the entries that wait.
  hicain_status move_to(Ring next, Producer producer);

 private:
  Ring(nic::Buffer buffer, uint32_t entries, uint32_t stride)
      : buffer_(std::move(buffer)), entries_(entries), stride_(stride) {}

  [[nodiscard]] uint64_t offset_of(uint32_t index) const {
    return sizeof(hicain_ring) + uint64_t{index & (entries_ - 1)} * stride_;
  }
  [[nodiscard]] std::optional<uint32_t> load(size_t field) const;
  void store(size_t field, uint32_t value) const;

  nic::Buffer buffer_;
  uint32_t entries_;
  uint32_t stride_;
  uint32_t position_ = 0;
  uint32_t guest_index_ = 0;  // as last read
  uint32_t used_arm_ = 0;
  bool wants_doorbell_ = false;
};

}  // namespace hicain::pci
