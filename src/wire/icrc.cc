#include "wire/icrc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

// Stands in for InfiniBand's local route header.
constexpr size_t kAbsentLrhSize = 8;

// Returns the ICRC as it lies on the wire, least significant byte first.
uint32_t compute_icrc(const Packet& packet, std::span<const uint8_t> frame) {
  std::array<uint8_t, kAbsentLrhSize + kIpv6HeaderSize + kUdpHeaderSize + kBthSize> masked{};
  const size_t masked_size = packet.ip_size + kUdpHeaderSize + kBthSize;
  uint8_t* ip = std::fill_n(masked.data(), kAbsentLrhSize, 0xff);
  std::copy_n(&packet.head[packet.ethernet.size], masked_size, ip);

  if (packet.is_ipv4()) {
    ip[1] = ip[8] = ip[10] = ip[11] = 0xff;  // DSCP and ECN, TTL, checksum
  } else {
    ip[0] |= 0x0f;
    ip[1] = ip[2] = ip[3] = ip[7] = 0xff;  // traffic class, flow label, hop limit
  }
  uint8_t* udp = ip + packet.ip_size;
  udp[6] = udp[7] = 0xff;          // checksum
  udp[kUdpHeaderSize + 4] = 0xff;  // the BTH's FECN, BECN and reserved bits

  const size_t rest = packet.ethernet.size + masked_size;
  const uint32_t crc = crc32_gzip_refl(0, masked.data(), kAbsentLrhSize + masked_size);
  return htole32(crc32_gzip_refl(crc, &frame[rest], packet.end - kIcrcSize - rest));
}

}  // namespace

bool icrc_is_right(const Packet& packet, std::span<const uint8_t> frame) {
  const uint32_t icrc = compute_icrc(packet, frame);
  return std::memcmp(&frame[packet.end - kIcrcSize], &icrc, kIcrcSize) == 0;
}

void seal(std::span<uint8_t> frame) {
  Packet packet;
  if (parse_roce(frame, packet) != Parsed::kRoce) return;
  const uint32_t icrc = compute_icrc(packet, frame);
  std::memcpy(&frame[packet.end - kIcrcSize], &icrc, kIcrcSize);
}

}  // namespace hicain::wire
