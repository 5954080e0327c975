// Management datagrams: their headers, and how the fields of any attribute are read and written.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "wire/ids.h"

namespace hicain::wire {

// Bits are counted from the first byte's most significant, as in the specification's tables.
// A field of up to 64 bits lies within eight bytes. A wider one is whole bytes.
struct Field {
  uint16_t offset = 0;
  uint16_t width = 0;

  constexpr bool operator==(const Field&) const = default;
  [[nodiscard]] constexpr uint64_t max() const { return ~uint64_t{0} >> (64 - width); }
  // For an array of fields of which this is the first.
  constexpr Field operator[](size_t index) const {
    return {static_cast<uint16_t>(offset + index * width), width};
  }
  // For an attribute that is part of a record.
  [[nodiscard]] constexpr Field within(Field outer) const {
    return {static_cast<uint16_t>(outer.offset + offset), width};
  }
};

uint64_t get_field(std::span<const uint8_t> bytes, Field field);
// Bits of the value that do not fit are dropped.
void set_field(std::span<uint8_t> bytes, Field field, uint64_t value);

template <size_t Size>
struct Block {
  std::array<uint8_t, Size> bytes{};

  template <typename T = uint64_t>
  [[nodiscard]] T get(Field field) const {
    return static_cast<T>(get_field(bytes, field));
  }
  template <typename T>
  void set(Field field, T value) {
    set_field(bytes, field, static_cast<uint64_t>(value));
  }

  [[nodiscard]] std::span<const uint8_t> view(Field field) const {
    return std::span(bytes).subspan(field.offset / 8, field.width / 8);
  }
  // Copies as much as fits.
  void fill(Field field, std::span<const uint8_t> from) {
    std::ranges::copy(from.first(std::min<size_t>(from.size(), field.width / 8)), &bytes[field.offset / 8]);
  }
  template <typename Part>
  [[nodiscard]] Part part(Field field) const {
    Part copy;
    std::copy_n(view(field).begin(), std::min(copy.bytes.size(), view(field).size()), copy.bytes.begin());
    return copy;
  }
  bool operator==(const Block&) const = default;
};

inline constexpr size_t kMadSize = 256;

enum class MadClass : uint8_t {
  kSubnet = 0x01,
  kAdministration = 0x03,
  kPerformance = 0x04,
  kDirectedRoute = 0x81,
};

enum class Method : uint8_t {
  kGet = 0x01,
  kSet = 0x02,
  kTrap = 0x05,
  kReport = 0x06,
  kTrapRepress = 0x07,
  kGetTable = 0x12,
  kDelete = 0x15,
  kGetResponse = 0x81,
  kReportResponse = 0x86,
  kGetTableResponse = 0x92,
  kDeleteResponse = 0x95,
};

enum class MadStatus : uint16_t {
  kOk = 0,
  kBadVersion = 1 << 2,
  kUnsupportedMethod = 2 << 2,
  kUnsupportedAttribute = 3 << 2,
  kInvalidValue = 7 << 2,
  // Of subnet administration
  kNoResources = 1 << 8,
  kInvalidRequest = 2 << 8,
  kNoRecords = 3 << 8,
  kTooManyRecords = 4 << 8,
  kInvalidGid = 5 << 8,
  kInsufficientComponents = 6 << 8,
};

namespace mad {
inline constexpr Field kBaseVersion{0, 8}, kClass{8, 8}, kClassVersion{16, 8}, kMethod{24, 8},
    kIsResponse{24, 1}, kStatus{33, 15}, kTransaction{64, 64}, kAttribute{128, 16}, kModifier{160, 32};
// The attribute of an SMP, and those performance attributes that are no longer.
inline constexpr Field kData{512, 512};
inline constexpr Field kPerformanceData{512, 1536};
}  // namespace mad

namespace smp {
inline constexpr Field kMkey{192, 64};
// Of a directed route. Entry 0 of a path is unused.
inline constexpr Field kReturning{32, 1}, kHopPointer{48, 8}, kHopCount{56, 8}, kDrSlid{256, 16},
    kDrDlid{272, 16}, kInitialPath{1024, 8}, kReturnPath{1536, 8};
inline constexpr unsigned kMaxHops = 63;
}  // namespace smp

// ClassPortInfo, which every class but subnet management has.
namespace class_port_info {
inline constexpr uint16_t kId = 0x01;
inline constexpr Field kBaseVersion{0, 8}, kClassVersion{8, 8}, kCapabilities{16, 16}, kCapabilities2{32, 27},
    kResponseTime{59, 5};
}  // namespace class_port_info

using Attribute = Block<64>;

struct Mad : Block<kMadSize> {
  static Mad request(MadClass of_class, Method method, uint16_t attribute, uint32_t modifier = 0);

  [[nodiscard]] MadClass mad_class() const { return get<MadClass>(mad::kClass); }
  [[nodiscard]] Method method() const { return get<Method>(mad::kMethod); }
  [[nodiscard]] MadStatus status() const { return get<MadStatus>(mad::kStatus); }
  [[nodiscard]] uint16_t attribute() const { return get<uint16_t>(mad::kAttribute); }
  [[nodiscard]] uint32_t modifier() const { return get<uint32_t>(mad::kModifier); }
  [[nodiscard]] Attribute data() const { return part<Attribute>(mad::kData); }
  [[nodiscard]] bool is_response() const { return get<bool>(mad::kIsResponse); }
  [[nodiscard]] bool is_smp() const {
    return mad_class() == MadClass::kSubnet || mad_class() == MadClass::kDirectedRoute;
  }

  // Turns a request's header into that of its response.
  void respond(MadStatus status);
};

}  // namespace hicain::wire
