// The Ethernet header, with at most one VLAN tag.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace hicain::wire {

using Mac = std::array<uint8_t, 6>;

// True of the broadcast address too.
constexpr bool is_multicast(const Mac& mac) {
  return (mac[0] & 1) != 0;
}

inline constexpr size_t kEthernetHeaderSize = 14;
inline constexpr size_t kVlanTagSize = 4;
inline constexpr size_t kMinFrameSize = 60;  // without the FCS
inline constexpr uint16_t kEthertypeIpv4 = 0x0800;
inline constexpr uint16_t kEthertypeVlan = 0x8100;
inline constexpr uint16_t kEthertypeIpv6 = 0x86dd;
inline constexpr uint16_t kVlanIdMask = 0x0fff;
inline constexpr unsigned kVlanPriorityShift = 13;

struct EthernetHeader {
  Mac dst{};
  Mac src{};
  std::optional<uint16_t> tci;  // the tag's priority and VLAN
  uint16_t ethertype = 0;       // after the tag
  size_t size = 0;

  // 0 for an untagged frame, as for one tagged only for its priority.
  [[nodiscard]] uint16_t vlan_id() const { return tci.value_or(0) & kVlanIdMask; }
};

// Nothing if the frame is shorter than its header.
std::optional<EthernetHeader> parse_ethernet(std::span<const uint8_t> frame);
// Returns the size written.
size_t emit_ethernet(const EthernetHeader& header, uint8_t* to);

}  // namespace hicain::wire
