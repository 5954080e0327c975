// One port of the node as its services see it: its adapter, its IP addresses, and the addresses of its peers.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "hicain/verbs.h"
#include "host/services/alarm.h"
#include "subnet/port.h"

namespace hicain::nic {
class Adapter;
class Port;
}  // namespace hicain::nic

namespace hicain::host::services {

using Bytes = std::vector<uint8_t>;
using PathRecord = wire::Block<64>;

inline constexpr uint8_t kIpHopLimit = 64;

struct IpAddress {
  wire::Gid ip;               // IPv4 is mapped into IPv6
  uint8_t prefix_length = 0;  // as its own family counts
  uint32_t interface = 0;     // the index that scopes a link-local address
  // These only on Ethernet.
  uint16_t vlan = 0;
  wire::Mac mac{};
  uint8_t gid_index = 0;

  [[nodiscard]] bool covers(const wire::Gid& other) const;
};

// Where a datagram goes, or where an answer to it would.
struct Peer {
  hicain_address address{};
  wire::Qpn qpn{};
  uint16_t pkey_index = 0;
};

struct Datagram {
  Peer peer;
  Bytes bytes;
};

struct LocalPort {
  nic::Adapter& adapter;
  nic::Port& port;
  Agenda& agenda;
  std::minstd_rand& random;
  uint64_t node_guid = 0;
  uint32_t device_index = 0;
  std::vector<IpAddress> addresses;

  [[nodiscard]] uint8_t number() const;
  [[nodiscard]] bool is_infiniband() const;
  [[nodiscard]] const subnet::Port& settings() const;
  [[nodiscard]] wire::Mtu roce_mtu() const;
  [[nodiscard]] bool can_send_to(const hicain_address& address) const;
  // Sets or clears a bit of PortInfo's CapabilityMask.
  void announce(uint32_t capability, bool present) const;

  [[nodiscard]] const IpAddress* find(const wire::Gid& ip, std::optional<uint16_t> vlan = {}) const;
  // On Ethernet.
  [[nodiscard]] const IpAddress* find_by_gid_index(uint8_t index) const;
  // On InfiniBand.
  [[nodiscard]] std::optional<uint8_t> gid_index(const wire::Gid& gid) const;
  // The entry for a partition. Full membership is preferred.
  [[nodiscard]] std::optional<uint16_t> pkey_index(uint16_t pkey) const;
  // The partition of IP traffic.
  [[nodiscard]] uint16_t ip_pkey() const { return settings().pkeys[0] | wire::kFullMember; }

  // Nothing if the packet is for an address that the port has just lost.
  [[nodiscard]] std::optional<Peer> sender_of(const wire::Packet& packet) const;
  // On InfiniBand, nothing unless the path begins here. On Ethernet the caller adds the MAC and the GID's
  // index.
  [[nodiscard]] std::optional<hicain_address> address_of(const PathRecord& path) const;
};

}  // namespace hicain::host::services
