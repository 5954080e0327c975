// The numbers and addresses that packets carry, each a type of its own.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>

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

enum class Qpn : uint32_t { kGsi = 1, kMulticast = kMask24 };
constexpr uint32_t number(Qpn qpn) {
  return static_cast<uint32_t>(qpn);
}

// An L_Key or R_Key.
enum class Key : uint32_t {};

inline constexpr uint16_t kDefaultPkey = 0xffff;
inline constexpr uint32_t kGsiQkey = 0x80010000;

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
  static Gid from_ipv4(const uint8_t* address) {
    Gid gid;
    std::copy_n(address, 4, std::copy(kIpv4Prefix.begin(), kIpv4Prefix.end(), gid.bytes.begin()));
    return gid;
  }

  [[nodiscard]] bool is_ipv4() const {
    return std::equal(kIpv4Prefix.begin(), kIpv4Prefix.end(), bytes.begin());
  }
  [[nodiscard]] bool is_multicast() const {
    return is_ipv4() ? bytes[kIpv4Offset] >> 4 == 0xe : bytes[0] == 0xff;
  }
  bool operator==(const Gid& other) const { return bytes == other.bytes; }
  bool operator<(const Gid& other) const { return bytes < other.bytes; }
};

}  // namespace hicain::wire
