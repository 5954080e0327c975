// A transport packet on either link layer: how one is sent, and what is known of one received.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "wire/ethernet.h"
#include "wire/ids.h"
#include "wire/ip.h"
#include "wire/lrh.h"
#include "wire/transport.h"

namespace hicain::wire {

inline constexpr size_t kUdpHeaderSize = 8;
inline constexpr size_t kGrhSize = 40;
inline constexpr size_t kMaxEnvelopeSize =
    kEthernetHeaderSize + kVlanTagSize + kIpv6HeaderSize + kUdpHeaderSize;

// Where a RoCEv2 packet goes and how. Both GIDs are of one IP version.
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

struct Grh {
  Gid sgid;
  Gid dgid;
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;
  uint32_t flow_label = 0;
};

// Where an InfiniBand packet goes and how.
struct IbRoute {
  Lid dlid{};
  Lid slid{};
  uint8_t sl = 0;
  uint8_t vl = 0;
  std::optional<Grh> grh;
};

// The headers before the BTH, laid out once for all the packets of a route.
class Envelope {
 public:
  Envelope() = default;
  explicit Envelope(const Route& route);
  explicit Envelope(const IbRoute& route);

  [[nodiscard]] size_t frame_size(const Transport& header, size_t payload_size) const {
    return size_ + header.info().header_size + payload_size + pad_for(payload_size) + crc_size_;
  }
  // Fills a frame of frame_size() but for its payload, which it returns, and leaves the CRCs zero.
  // Sets the header's pad count.
  std::span<uint8_t> emit(Transport& header, size_t payload_size, std::span<uint8_t> frame) const;

 private:
  void emit_roce_lengths(std::span<uint8_t> frame) const;
  void emit_infiniband_lengths(std::span<uint8_t> frame) const;

  std::array<uint8_t, kMaxEnvelopeSize> bytes_{};
  uint8_t size_ = 0;
  uint8_t crc_size_ = kIcrcSize;
  uint8_t ip_offset_ = 0;
  bool ipv4_ = false;
  uint32_t ipv4_sum_ = 0;  // of the header without its length
};

// A received frame. Its headers are a private copy, so they cannot change after they were checked.
struct Packet {
  EthernetHeader ethernet;  // on RoCEv2
  std::optional<Lrh> lrh;   // on InfiniBand
  Gid sgid;                 // zero, like the DGID, without a GRH
  Gid dgid;
  Transport transport;
  std::span<const uint8_t> payload;  // in the frame, without its pad
  uint32_t count = 1;                // of the packets whose payloads those are, if the frame is a train
  size_t ip_size = 0;                // of the IP header or the GRH
  size_t end = 0;                    // of the ICRC; the VCRC or the padding of a short frame may follow
  std::array<uint8_t, 128> head;

  [[nodiscard]] bool is_ipv4() const { return ip_size == kIpv4HeaderSize; }
  [[nodiscard]] bool has_grh() const { return ip_size != 0; }
  [[nodiscard]] size_t link_header_size() const { return lrh ? kLrhSize : ethernet.size; }
  [[nodiscard]] size_t bth_offset() const {
    return link_header_size() + ip_size + (lrh ? 0 : kUdpHeaderSize);
  }
  [[nodiscard]] bool met_congestion() const {
    return !lrh && (traffic_class_of(ethernet, head).value_or(kNotEct) & kEcnMask) == kCongestionExperienced;
  }
  // What a UD receive gets ahead of its payload: the GRH, or the IP header at the end of the space for one.
  [[nodiscard]] std::array<uint8_t, kGrhSize> grh() const;

  // For the parsers: reads the rest, once the headers before the BTH and `end` are known. False if it is
  // malformed.
  bool parse_from_bth(std::span<const uint8_t> frame);
};

// The first eight bytes and the addresses, which an IPv6 header and a GRH share. The length is left alone.
void emit_grh(const Grh& grh, uint8_t next_header, uint8_t* to);
Grh parse_grh(const uint8_t* from);

}  // namespace hicain::wire
