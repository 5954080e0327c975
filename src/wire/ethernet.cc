#include "wire/ethernet.h"

#include <algorithm>

#include "wire/bytes.h"

namespace hicain::wire {

std::optional<EthernetHeader> parse_ethernet(std::span<const uint8_t> frame) {
  if (frame.size() < kEthernetHeaderSize) return std::nullopt;
  EthernetHeader header{.ethertype = load_be<uint16_t>(&frame[12]), .size = kEthernetHeaderSize};
  std::memcpy(header.dst.data(), frame.data(), header.dst.size());
  std::memcpy(header.src.data(), &frame[6], header.src.size());
  if (header.ethertype == kEthertypeVlan) {
    header.size += kVlanTagSize;
    if (frame.size() < header.size) return std::nullopt;
    header.tci = load_be<uint16_t>(&frame[14]);
    header.ethertype = load_be<uint16_t>(&frame[16]);
  }
  return header;
}

size_t emit_ethernet(const EthernetHeader& header, uint8_t* to) {
  uint8_t* at = std::ranges::copy(header.dst, to).out;
  at = std::ranges::copy(header.src, at).out;
  if (header.tci) {
    store_be(at, kEthertypeVlan);
    store_be(at + 2, *header.tci);
    at += kVlanTagSize;
  }
  store_be(at, header.ethertype);
  return at + 2 - to;
}

}  // namespace hicain::wire
