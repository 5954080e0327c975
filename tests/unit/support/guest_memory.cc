#include "support/guest_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace hicain::test {
namespace {

constexpr size_t kMaxPages = size_t{1} << 16;
// Bus addresses go down from here, with a hole after each page.
constexpr uint64_t kTopPage = uint64_t{1} << 40;
constexpr uint64_t kPageStep = 2 * kPageSize;

}  // namespace

Bytes pattern(size_t size, uint32_t seed) {
  Bytes bytes(size);
  uint64_t state = seed;
  for (size_t at = 0; at < size; at += sizeof state) {
    state = (state ^ state >> 29) * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019;
    std::memcpy(bytes.data() + at, &state, std::min(sizeof state, size - at));
  }
  return bytes;
}

GuestMemory::GuestMemory()
    : ram_(static_cast<uint8_t*>(::mmap(nullptr, kMaxPages * kPageSize, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (ram_ == MAP_FAILED) throw std::bad_alloc();
}

GuestMemory::~GuestMemory() {
  ::munmap(ram_, kMaxPages * kPageSize);
}

uint64_t GuestMemory::allocate_page() {
  if (pages_ == kMaxPages) throw std::bad_alloc();
  return kTopPage - kPageStep * pages_++;
}

uint8_t* GuestMemory::find(uint64_t addr, size_t size) const {
  const uint64_t offset = addr % kPageStep;
  const uint64_t page = (kTopPage - (addr - offset)) / kPageStep;
  return page < pages_ && offset + size <= kPageSize ? ram_ + page * kPageSize + offset : nullptr;
}

uint8_t* GuestMemory::reach(uint64_t addr, size_t size) {
  uint8_t* place = find(addr, size);
  if (!place) ++strays;
  return place;
}

bool GuestMemory::read(uint64_t addr, std::span<uint8_t> to) {
  const uint8_t* place = reach(addr, to.size());
  if (place) std::copy_n(place, to.size(), to.data());
  return place != nullptr;
}

bool GuestMemory::write(uint64_t addr, std::span<const uint8_t> from) {
  uint8_t* place = reach(addr, from.size());
  if (!place) return false;
  std::copy_n(from.data(), from.size(), place);
  ++writes;
  return true;
}

bool GuestMemory::compare_swap(uint64_t addr, uint64_t& value, uint64_t desired) {
  const uint64_t expected = value;
  return addr % sizeof value == 0 && read(addr, nic::bytes_of(value)) &&
         (value != expected || write(addr, nic::bytes_of(desired)));
}

bool GuestMemory::read_later(uint64_t addr, std::span<uint8_t> to) {
  const uint8_t* place = reach(addr, to.size());
  if (place) deferred_.push_back({to.data(), place, to.size()});
  return place != nullptr;
}

bool GuestMemory::write_later(uint64_t addr, std::span<const uint8_t> from) {
  uint8_t* place = reach(addr, from.size());
  if (!place) return false;
  deferred_.push_back({place, from.data(), from.size()});
  ++writes;
  return true;
}

void GuestMemory::settle() {
  for (const Copy& copy : deferred_) std::memcpy(copy.to, copy.from, copy.size);
  deferred_.clear();
}

Area::Area(GuestMemory& memory, size_t size) : memory_(&memory), size_(size) {
  for (size_t at = 0; at < size; at += kPageSize) pages_.push_back(memory.allocate_page());
}

Bytes Area::read(size_t offset, size_t size) const {
  Bytes bytes(size);
  read_into(offset, bytes);
  return bytes;
}

void Area::read_into(size_t offset, std::span<uint8_t> to) const {
  for (size_t step = 0; !to.empty(); offset += step, to = to.subspan(step)) {
    step = std::min(to.size(), kPageSize - offset % kPageSize);
    std::memcpy(to.data(), memory_->find(bus_address(offset), step), step);
  }
}

void Area::write(size_t offset, std::span<const uint8_t> from) const {
  for (size_t step = 0; !from.empty(); offset += step, from = from.subspan(step)) {
    step = std::min(from.size(), kPageSize - offset % kPageSize);
    std::memcpy(memory_->find(bus_address(offset), step), from.data(), step);
  }
}

hicain_buffer Area::describe(const Area& list) const {
  size_t at = 0;
  for (size_t offset = 0; offset < size_; offset += kPageSize, at += sizeof(hicain_extent)) {
    if ((at + sizeof(hicain_extent)) % kPageSize == 0) {
      list.put(at, hicain_extent{.addr = list.bus_address(at + sizeof(hicain_extent))});
      at += sizeof(hicain_extent);
    }
    list.put(at, hicain_extent{bus_address(offset), std::min(kPageSize, size_ - offset)});
  }
  return {.extents = list.bus_address(), .extent_count = static_cast<uint32_t>(pages_.size())};
}

}  // namespace hicain::test
