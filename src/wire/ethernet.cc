#include "wire/ethernet.h"

#include <algorithm>

#include "wire/bytes.h"

namespace hicain::wire {

// The result is filled in place. Copying what was just written piecemeal would stall the processor.
std::optional<EthernetHeader> parse_ethernet(std::span<const uint8_t> frame) {
  std::optional<EthernetHeader> header;
  if (frame.size() < kEthernetHeaderSize) return header;
  const bool tagged = load_be<uint16_t>(&frame[12]) == kEthertypeVlan;
  const size_t size = kEthernetHeaderSize + (tagged ? kVlanTagSize : 0);
  if (frame.size() < size) return header;
  header.emplace();
  std::memcpy(header->dst.data(), frame.data(), header->dst.size());
  std::memcpy(header->src.data(), &frame[6], header->src.size());
  if (tagged) header->tci = load_be<uint16_t>(&frame[14]);
  header->ethertype = load_be<uint16_t>(&frame[size - 2]);
  header->size = size;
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
