// RoCEv2 framing: the Ethernet, IP and UDP headers around an InfiniBand transport packet.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "wire/ethernet.h"
#include "wire/ids.h"
#include "wire/transport.h"

namespace hicain::wire {

inline constexpr uint16_t kRoceUdpPort = 4791;
inline constexpr size_t kIpv4HeaderSize = 20;
inline constexpr size_t kIpv6HeaderSize = 40;
inline constexpr size_t kUdpHeaderSize = 8;
inline constexpr size_t kGrhSize = 40;
inline constexpr size_t kMaxEnvelopeSize =
    kEthernetHeaderSize + kVlanTagSize + kIpv6HeaderSize + kUdpHeaderSize;

// Where a frame's packet goes and how. Both GIDs are of one IP version.
struct Route {
  Mac dmac{};
  Mac smac{};
  std::optional<uint16_t> tci;
  Gid sgid;
  Gid dgid;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint32_t flow_label = 0;
  uint16_t source_port = 0;
};

// The headers before the BTH, laid out once for all the packets of a route.
class Envelope {
 public:
  Envelope() = default;
  explicit Envelope(const Route& route);

  [[nodiscard]] size_t frame_size(const Transport& header, size_t payload_size) const {
    return size_ + header.info().header_size + payload_size + pad_for(payload_size) + kIcrcSize;
  }
  // Fills a frame of frame_size() but for its payload, which it returns, and leaves the ICRC zero.
  // Sets the header's pad count.
  std::span<uint8_t> emit(Transport& header, size_t payload_size, std::span<uint8_t> frame) const;

 private:
  std::array<uint8_t, kMaxEnvelopeSize> bytes_{};
  uint8_t size_ = 0;
  uint8_t ip_offset_ = 0;
  bool ipv4_ = false;
  uint32_t ipv4_sum_ = 0;  // of the header without its length
};

enum class Parsed : uint8_t { kRoce, kOther, kMalformed };

// A received frame. Its headers are a private copy, so they cannot change after they were checked.
struct Packet {
  EthernetHeader ethernet;
  Gid sgid;
  Gid dgid;
  Transport transport;
  std::span<const uint8_t> payload;  // in the frame, without its pad
  size_t ip_size = 0;                // of the header
  size_t end = 0;                    // of the ICRC; a short frame may have padding after it
  std::array<uint8_t, 128> head;

  [[nodiscard]] bool is_ipv4() const { return ip_size == kIpv4HeaderSize; }
  // What a UD receive gets ahead of its payload: the IP header, at the end of the space for a GRH.
  [[nodiscard]] std::array<uint8_t, kGrhSize> grh() const;
};

// kOther is anything but unfragmented UDP to the RoCEv2 port. `packet` must be fresh. Its Ethernet header
// is set if there is one, whatever the result.
Parsed parse_roce(std::span<const uint8_t> frame, Packet& packet);

}  // namespace hicain::wire
