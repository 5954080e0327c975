#include "wire/icrc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

// Returns the ICRC as it lies on the wire, least significant byte first.
uint32_t compute_icrc(const Packet& packet, std::span<const uint8_t> frame) {
  std::array<uint8_t, kLrhSize + kIpv6HeaderSize + kUdpHeaderSize + kBthSize> masked{};
  const size_t rest = packet.bth_offset() + kBthSize;
  // A router replaces the whole LRH, and RoCEv2 has ones in its place.
  uint8_t* ip = std::fill_n(masked.data(), kLrhSize, 0xff);
  uint8_t* end = std::copy(&packet.head[packet.link_header_size()], &packet.head[rest], ip);
  uint8_t* bth = end - kBthSize;

  if (!packet.has_grh()) {
    std::copy_n(packet.head.begin(), kLrhSize, masked.begin());
    masked[0] |= 0xf0;  // VL
  } else if (packet.is_ipv4()) {
    ip[1] = ip[8] = ip[10] = ip[11] = 0xff;  // DSCP and ECN, TTL, checksum
  } else {
    ip[0] |= 0x0f;
    ip[1] = ip[2] = ip[3] = ip[7] = 0xff;  // traffic class, flow label, hop limit
  }
  if (!packet.lrh) bth[-2] = bth[-1] = 0xff;  // UDP checksum
  bth[4] = 0xff;                              // FECN, BECN and reserved bits

  const uint32_t crc = crc32_gzip_refl(0, masked.data(), end - masked.data());
  return htole32(crc32_gzip_refl(crc, &frame[rest], packet.end - kIcrcSize - rest));
}

}  // namespace

bool icrc_is_right(const Packet& packet, std::span<const uint8_t> frame) {
  const uint32_t icrc = compute_icrc(packet, frame);
  return std::memcmp(&frame[packet.end - kIcrcSize], &icrc, kIcrcSize) == 0;
}

bool parse_either(std::span<const uint8_t> frame, Packet& packet) {
  if (parse_roce(frame, packet) == Parsed::kRoce) return true;
  packet = {};
  return parse_infiniband(frame, packet);
}

void seal(std::span<uint8_t> frame) {
  Packet packet;
  if (!parse_either(frame, packet)) return;
  const uint32_t icrc = compute_icrc(packet, frame);
  std::memcpy(&frame[packet.end - kIcrcSize], &icrc, kIcrcSize);
  if (packet.lrh) seal_vcrc(frame);
}

}  // namespace hicain::wire
