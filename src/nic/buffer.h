// A run of bytes that lies scattered over an application's memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "hicain/commands.h"
#include "nic/memory.h"

namespace hicain::nic {

// Bounds the memory that a guest can make the adapter spend on lists of pages.
struct ExtentBudget {
  size_t left = HICAIN_MAX_EXTENTS;
};

class Buffer {
 public:
  Buffer(Memory& memory, ExtentBudget& budget) : memory_(&memory), budget_(&budget) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  Buffer(Buffer&& other) noexcept : Buffer(*other.memory_, *other.budget_) { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { clear(); }

  // Replaces the contents with a list of hicain_extent in memory. Leaves it empty on failure.
  hicain_status load(uint64_t list, uint32_t count);
  hicain_status append(hicain_extent extent);
  void clear();

  [[nodiscard]] uint64_t size() const { return size_; }

  // The caller keeps all of these within size().
  [[nodiscard]] bool read(uint64_t offset, std::span<uint8_t> to) const {
    return copy(offset, to, &Memory::read);
  }
  [[nodiscard]] bool write(uint64_t offset, std::span<const uint8_t> from) const {
    return copy(offset, from, &Memory::write);
  }
  [[nodiscard]] bool read_later(uint64_t offset, std::span<uint8_t> to) const {
    return copy(offset, to, &Memory::read_later);
  }
  [[nodiscard]] bool write_later(uint64_t offset, std::span<const uint8_t> from) const {
    return copy(offset, from, &Memory::write_later);
  }
  // Nothing if the bytes are not in one piece.
  [[nodiscard]] std::optional<uint64_t> address_of(uint64_t offset, uint64_t size) const {
    const Run* run = find(offset);
    return run->end - offset >= size ? std::optional(offset + run->bias) : std::nullopt;
  }
  // Also false if the word is not in one piece.
  bool compare_swap(uint64_t offset, uint64_t& value, uint64_t desired) const;

 private:
  struct Run {
    uint64_t end;   // the offset after its last byte
    uint64_t bias;  // added to an offset, gives the address
  };

  [[nodiscard]] const Run* find(uint64_t offset) const {
    const Run* run = &runs_[hint_];
    if (offset >= run->end || (hint_ > 0 && offset < run[-1].end)) {
      run = &*std::ranges::upper_bound(runs_, offset, {}, &Run::end);
    }
    return run;
  }

  template <typename Byte>
  bool copy(uint64_t offset, std::span<Byte> bytes,
            bool (Memory::*transfer)(uint64_t, std::span<Byte>)) const {
    if (bytes.empty()) return true;
    for (const Run* run = find(offset);; ++run) {
      const size_t step = std::min<uint64_t>(bytes.size(), run->end - offset);
      if (!(memory_->*transfer)(offset + run->bias, bytes.first(step))) return false;
      if (step == bytes.size()) {
        hint_ = run - runs_.data();
        return true;
      }
      offset += step;
      bytes = bytes.subspan(step);
    }
  }

  hicain_status append_list(uint64_t list, uint32_t count);
  void swap(Buffer& other) noexcept;

  Memory* memory_;
  ExtentBudget* budget_;
  std::vector<Run> runs_;
  uint64_t size_ = 0;
  mutable size_t hint_ = 0;  // the run last used, since most transfers go on where the last one ended
};

}  // namespace hicain::nic
