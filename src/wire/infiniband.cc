#include "wire/infiniband.h"

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

constexpr uint8_t kNextHeaderBth = 0x1b;
constexpr size_t kGrhEnd = kLrhSize + kGrhSize;

}  // namespace

Envelope::Envelope(const IbRoute& route)
    : size_(route.grh ? kGrhEnd : kLrhSize), crc_size_(kIcrcSize + kVcrcSize) {
  set_vl(bytes_, route.vl);
  bytes_[1] = route.sl << 4 | static_cast<uint8_t>(route.grh ? NextHeader::kGrh : NextHeader::kBth);
  store_be(&bytes_[2], number(route.dlid));
  store_be(&bytes_[6], number(route.slid));
  if (route.grh) emit_grh(*route.grh, kNextHeaderBth, &bytes_[kLrhSize]);
}

void Envelope::emit_infiniband_lengths(std::span<uint8_t> frame) const {
  const size_t end = frame.size() - kVcrcSize;
  store_be<uint16_t>(&frame[4], end / 4);
  if (size_ == kGrhEnd) store_be<uint16_t>(&frame[kLrhSize + 4], end - kGrhEnd);
}

bool parse_infiniband(std::span<const uint8_t> frame, Packet& packet) {
  const auto head = copy_start(frame, packet.head);
  if (head.size() < kLrhSize) return false;
  const Lrh& lrh = packet.lrh.emplace(Lrh::from(head.data()));
  if (!lrh.describes(frame.size())) return false;
  packet.end = frame.size() - kVcrcSize;

  if (lrh.next == NextHeader::kGrh) {
    if (packet.end < kGrhEnd) return false;
    const uint8_t* grh = &head[kLrhSize];
    if (grh[0] >> 4 != 6 || grh[6] != kNextHeaderBth || kGrhEnd + load_be<uint16_t>(grh + 4) != packet.end) {
      return false;
    }
    packet.ip_size = kGrhSize;
    packet.sgid = Gid::from(grh + 8);
    packet.dgid = Gid::from(grh + 24);
  }
  return packet.parse_from_bth(frame);
}

}  // namespace hicain::wire
