#include "wire/packet.h"

#include <algorithm>

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

constexpr uint32_t kFlowLabelMask = 0xfffff;

static_assert(sizeof(Packet::head) >= kMaxEnvelopeSize + kMaxTransportHeaderSize);

}  // namespace

std::span<uint8_t> Envelope::emit(Transport& header, size_t payload_size, std::span<uint8_t> frame) const {
  std::memcpy(frame.data(), bytes_.data(), size_);
  if (crc_size_ == kIcrcSize) {
    emit_roce_lengths(frame);
  } else {
    emit_infiniband_lengths(frame);
  }
  // Zeroes any pad with the CRCs. What this overlaps is written afterwards.
  constexpr size_t kTail = 12;
  std::memset(frame.last(kTail).data(), 0, kTail);
  header.pad = pad_for(payload_size);
  emit_transport(header, &frame[size_]);
  return frame.subspan(size_ + header.info().header_size, payload_size);
}

std::array<uint8_t, kGrhSize> Packet::grh() const {
  std::array<uint8_t, kGrhSize> grh{};
  std::copy_n(&head[link_header_size()], ip_size, grh.end() - ip_size);
  return grh;
}

bool Packet::parse_from_bth(std::span<const uint8_t> frame) {
  const size_t bth = bth_offset();
  const size_t known = std::min(end, head.size());
  if (bth > known || !parse_transport(std::span(head).subspan(bth, known - bth), transport)) return false;
  const size_t start = bth + transport.info().header_size;
  const size_t trailer = transport.pad + kIcrcSize;
  if (start + trailer > end || (end - start) % 4 != 0) return false;
  payload = frame.subspan(start, end - trailer - start);
  return true;
}

void emit_grh(const Grh& grh, uint8_t next_header, uint8_t* to) {
  store_be<uint32_t>(to, 6U << 28 | uint32_t{grh.traffic_class} << 20 | (grh.flow_label & kFlowLabelMask));
  to[6] = next_header;
  to[7] = grh.hop_limit;
  std::ranges::copy(grh.sgid.bytes, to + 8);
  std::ranges::copy(grh.dgid.bytes, to + 24);
}

Grh parse_grh(const uint8_t* from) {
  const auto word = load_be<uint32_t>(from);
  return {.sgid = Gid::from(from + 8),
          .dgid = Gid::from(from + 24),
          .traffic_class = static_cast<uint8_t>(word >> 20),
          .hop_limit = from[7],
          .flow_label = word & kFlowLabelMask};
}

}  // namespace hicain::wire
