// The packets that ask for and give the link address of an IP address: ARP (RFC 826, and RFC 4391 on
// InfiniBand) and neighbour discovery (RFC 4861).
#pragma once

#include <optional>

#include "host/services/local_port.h"

namespace hicain::host::services {

inline constexpr uint16_t kEthertypeArp = 0x0806;

// A MAC and then zeros, or IPoIB's flags, queue pair and GID.
using LinkAddress = wire::Block<20>;
inline constexpr wire::Field kLinkMac{0, 48}, kLinkQpn{8, 24}, kLinkGid{32, 128};

inline wire::Mac mac_of(const LinkAddress& link) {
  wire::Mac mac;
  std::copy_n(link.bytes.begin(), mac.size(), mac.begin());
  return mac;
}

struct Discovery {
  bool is_request = false;
  wire::Gid sender;
  LinkAddress sender_link;
  wire::Gid target;
  LinkAddress target_link;  // of a reply

  // These take and give what follows the link's header.
  static std::optional<Discovery> parse(uint16_t ethertype, std::span<const uint8_t> bytes, bool infiniband);
  [[nodiscard]] Bytes emit(bool infiniband) const;
  [[nodiscard]] uint16_t ethertype() const { return target.is_ipv4() ? kEthertypeArp : wire::kEthertypeIpv6; }
  [[nodiscard]] wire::Mac ethernet_destination() const;
};

}  // namespace hicain::host::services
