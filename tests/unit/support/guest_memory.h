// A guest's memory. No two pages are neighbours, and payloads move only when the adapter settles them.
#pragma once

#include <vector>

#include "hicain/commands.h"
#include "nic/memory.h"

namespace hicain::test {

using Bytes = std::vector<uint8_t>;

inline constexpr size_t kPageSize = 4096;

// The same bytes for the same seed.
Bytes pattern(size_t size, uint32_t seed = 1);

class GuestMemory final : public nic::Memory {
 public:
  GuestMemory();
  ~GuestMemory() override;

  uint64_t allocate_page();
  // Null unless all the bytes lie in one allocated page.
  [[nodiscard]] uint8_t* find(uint64_t addr, size_t size) const;

  bool read(uint64_t addr, std::span<uint8_t> to) override;
  bool write(uint64_t addr, std::span<const uint8_t> from) override;
  bool compare_swap(uint64_t addr, uint64_t& value, uint64_t desired) override;
  bool read_later(uint64_t addr, std::span<uint8_t> to) override;
  bool write_later(uint64_t addr, std::span<const uint8_t> from) override;
  void settle() override;

  [[nodiscard]] bool settled() const { return deferred_.empty(); }

  uint64_t writes = 0;
  uint64_t strays = 0;  // accesses to what was never allocated

 private:
  struct Copy {
    uint8_t* to;
    const uint8_t* from;
    size_t size;
  };

  uint8_t* reach(uint64_t addr, size_t size);

  uint8_t* ram_;
  size_t pages_ = 0;
  std::vector<Copy> deferred_;
};

// Pages that the guest sees as one run of bytes.
class Area {
 public:
  Area(GuestMemory& memory, size_t size);

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] uint64_t bus_address(size_t offset = 0) const {
    return pages_.at(offset / kPageSize) + offset % kPageSize;
  }
  [[nodiscard]] Bytes read(size_t offset, size_t size) const;
  [[nodiscard]] Bytes all() const { return read(0, size_); }
  void write(size_t offset, std::span<const uint8_t> from) const;

  template <typename T>
  [[nodiscard]] T get(size_t offset) const {
    T value{};
    read_into(offset, nic::bytes_of(value));
    return value;
  }
  template <typename T>
  void put(size_t offset, const T& value) const {
    write(offset, nic::bytes_of(value));
  }

  // Writes this area's extents into `list`, whose pages are joined by links.
  [[nodiscard]] hicain_buffer describe(const Area& list) const;

 private:
  void read_into(size_t offset, std::span<uint8_t> to) const;

  GuestMemory* memory_;
  size_t size_;
  std::vector<uint64_t> pages_;
};

}  // namespace hicain::test
