// The numbers and addresses that packets carry, each a type of its own.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

#include "wire/bytes.h"

namespace hicain::wire {

inline constexpr uint32_t kMask24 = 0xffffff;

// A packet sequence number. It wraps at 24 bits, so it has distances but no order.
class Psn {
 public:
  constexpr Psn() = default;
  constexpr explicit Psn(uint32_t value) : value_(value & kMask24) {}

  [[nodiscard]] constexpr uint32_t value() const { return value_; }
  constexpr bool operator==(const Psn&) const = default;
  constexpr Psn operator+(uint32_t count) const { return Psn(value_ + count); }
  constexpr Psn operator-(uint32_t count) const { return Psn(value_ - count); }
  constexpr Psn& operator+=(uint32_t count) { return *this = *this + count; }
  // Negative when this one comes first, taking the shorter way round.
  constexpr int32_t operator-(Psn other) const {
    return static_cast<int32_t>((value_ - other.value_) << 8) >> 8;
  }

 private:
  uint32_t value_ = 0;
};

enum class Qpn : uint32_t { kSmi = 0, kGsi = 1, kMulticast = kMask24 };
constexpr uint32_t number(Qpn qpn) {
  return static_cast<uint32_t>(qpn);
}

// A local identifier. Zero is no address.
enum class Lid : uint16_t { kFirstMulticast = 0xc000, kPermissive = 0xffff };
constexpr uint16_t number(Lid lid) {
  return static_cast<uint16_t>(lid);
}
constexpr bool is_unicast(Lid lid) {
  return lid != Lid{} && lid < Lid::kFirstMulticast;
}
constexpr bool is_multicast(Lid lid) {
  return lid >= Lid::kFirstMulticast && lid != Lid::kPermissive;
}

// An L_Key or R_Key.
enum class Key : uint32_t {};

inline constexpr uint16_t kDefaultPkey = 0xffff;
inline constexpr uint16_t kFullMember = 0x8000;
inline constexpr uint32_t kGsiQkey = 0x80010000;
inline constexpr uint64_t kDefaultGidPrefix = uint64_t{0xfe80} << 48;

// Partition 0 is no partition.
constexpr uint16_t partition_of(uint16_t pkey) {
  return pkey & ~kFullMember;
}
// Two limited members cannot talk.
constexpr bool pkeys_match(uint16_t one, uint16_t other) {
  return partition_of(one) != 0 && partition_of(one) == partition_of(other) &&
         ((one | other) & kFullMember) != 0;
}

// On RoCEv2 a GID is an IPv6 address, or an IPv4 address mapped into one.
struct Gid {
  std::array<uint8_t, 16> bytes{};

  static constexpr size_t kIpv4Offset = 12;
  static constexpr std::array<uint8_t, kIpv4Offset> kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

  static Gid from(const uint8_t* raw) {
    Gid gid;
    std::copy_n(raw, gid.bytes.size(), gid.bytes.begin());
    return gid;
  }
  static Gid from(uint64_t prefix, uint64_t guid) {
    Gid gid;
    store_be(gid.bytes.data(), prefix);
    store_be(&gid.bytes[sizeof prefix], guid);
    return gid;
  }
  static Gid from_ipv4(const uint8_t* address) {
    Gid gid;
    std::copy_n(address, 4, std::copy(kIpv4Prefix.begin(), kIpv4Prefix.end(), gid.bytes.begin()));
    return gid;
  }

  [[nodiscard]] uint64_t prefix() const { return load_be<uint64_t>(bytes.data()); }
  [[nodiscard]] uint64_t guid() const { return load_be<uint64_t>(&bytes[sizeof(uint64_t)]); }
  [[nodiscard]] bool is_ipv4() const { return prefix() == 0 && guid() >> 32 == 0xffff; }
  [[nodiscard]] bool is_multicast() const {
    return is_ipv4() ? bytes[kIpv4Offset] >> 4 == 0xe : bytes[0] == 0xff;
  }
  bool operator==(const Gid& other) const { return guid() == other.guid() && prefix() == other.prefix(); }
  bool operator<(const Gid& other) const { return bytes < other.bytes; }
};

}  // namespace hicain::wire
