#include "wire/roce.h"

#include <algorithm>

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

constexpr uint8_t kIpv4WithoutOptions = 0x45;
constexpr uint16_t kDontFragment = 0x4000;

uint32_t sum_ipv4_header(const uint8_t* ip) {
  uint32_t sum = 0;
  for (size_t at = 0; at < kIpv4HeaderSize; at += 2) sum += load_be<uint16_t>(ip + at);
  return sum;
}

// Finds the UDP header. Returns the length that the IP header gives the datagram, or nothing if it is not
// UDP.
std::optional<size_t> parse_ip(std::span<const uint8_t> ip, Packet& packet) {
  if (packet.ethernet.ethertype == kEthertypeIpv4) {
    if (ip.size() < kIpv4HeaderSize + kUdpHeaderSize || ip[0] != kIpv4WithoutOptions ||
        ip[9] != kProtocolUdp || (load_be<uint16_t>(&ip[6]) & kFragmentMask) != 0) {
      return std::nullopt;
    }
    packet.ip_size = kIpv4HeaderSize;
    packet.sgid = Gid::from_ipv4(&ip[12]);
    packet.dgid = Gid::from_ipv4(&ip[16]);
    return load_be<uint16_t>(&ip[2]);
  }
  if (packet.ethernet.ethertype != kEthertypeIpv6 || ip.size() < kIpv6HeaderSize + kUdpHeaderSize ||
      ip[0] >> 4 != 6 || ip[6] != kProtocolUdp) {
    return std::nullopt;
  }
  packet.ip_size = kIpv6HeaderSize;
  packet.sgid = Gid::from(&ip[8]);
  packet.dgid = Gid::from(&ip[24]);
  return kIpv6HeaderSize + load_be<uint16_t>(&ip[4]);
}

}  // namespace

Envelope::Envelope(const Route& route) : ipv4_(route.dgid.is_ipv4()) {
  ip_offset_ = emit_ethernet({.dst = route.dmac,
                              .src = route.smac,
                              .tci = route.tci,
                              .ethertype = ipv4_ ? kEthertypeIpv4 : kEthertypeIpv6},
                             bytes_.data());
  uint8_t* ip = &bytes_[ip_offset_];
  if (ipv4_) {
    ip[0] = kIpv4WithoutOptions;
    ip[1] = route.traffic_class;
    store_be(ip + 6, kDontFragment);
    ip[8] = route.hop_limit;
    ip[9] = kProtocolUdp;
    std::copy_n(&route.sgid.bytes[Gid::kIpv4Offset], 4, ip + 12);
    std::copy_n(&route.dgid.bytes[Gid::kIpv4Offset], 4, ip + 16);
    ipv4_sum_ = sum_ipv4_header(ip);
  } else {
    emit_grh({.sgid = route.sgid,
              .dgid = route.dgid,
              .traffic_class = route.traffic_class,
              .hop_limit = route.hop_limit,
              .flow_label = route.flow_label},
             kProtocolUdp, ip);
  }
  uint8_t* udp = ip + (ipv4_ ? kIpv4HeaderSize : kIpv6HeaderSize);
  store_be(udp, route.source_port);
  store_be(udp + 2, kRoceUdpPort);
  size_ = udp + kUdpHeaderSize - bytes_.data();
}

void Envelope::emit_roce_lengths(std::span<uint8_t> frame) const {
  uint8_t* ip = &frame[ip_offset_];
  const size_t udp_offset = size_ - kUdpHeaderSize;
  const auto udp_length = static_cast<uint16_t>(frame.size() - udp_offset);
  store_be(&frame[udp_offset + 4], udp_length);
  if (ipv4_) {
    const auto ip_length = static_cast<uint16_t>(udp_length + kIpv4HeaderSize);
    store_be(ip + 2, ip_length);
    store_be(ip + 10, checksum_of(ipv4_sum_ + ip_length));
  } else {
    store_be(ip + 4, udp_length);
  }
}

Parsed parse_roce(std::span<const uint8_t> frame, Packet& packet) {
  const auto head = copy_start(frame, packet.head);
  const auto ethernet = parse_ethernet(head);
  if (!ethernet) return Parsed::kOther;
  // Member by member, as it was written: wider loads would stall.
  packet.ethernet.dst = ethernet->dst;
  packet.ethernet.src = ethernet->src;
  packet.ethernet.tci.reset();
  if (const uint16_t tci = ethernet->tci.value_or(0); ethernet->tci) packet.ethernet.tci = tci;
  packet.ethernet.ethertype = ethernet->ethertype;
  packet.ethernet.size = ethernet->size;

  const auto ip = head.subspan(ethernet->size);
  const auto ip_length = parse_ip(ip, packet);
  if (!ip_length) return Parsed::kOther;
  const auto udp = ip.subspan(packet.ip_size);
  if (load_be<uint16_t>(&udp[2]) != kRoceUdpPort) return Parsed::kOther;

  packet.end = ethernet->size + *ip_length;
  if (packet.end > frame.size() || packet.ip_size + load_be<uint16_t>(&udp[4]) != *ip_length) {
    return Parsed::kMalformed;
  }
  if (packet.is_ipv4() ? checksum_of(sum_ipv4_header(ip.data())) != 0 : packet.dgid.is_ipv4()) {
    return Parsed::kMalformed;
  }
  return packet.parse_from_bth(frame) ? Parsed::kRoce : Parsed::kMalformed;
}

}  // namespace hicain::wire
