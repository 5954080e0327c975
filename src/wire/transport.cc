#include "wire/transport.h"

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

constexpr uint8_t kSolicitedBit = 0x80;
constexpr uint8_t kMigratedBit = 0x40;  // a path with no alternate is in the migrated state
constexpr unsigned kPadShift = 4;
constexpr uint8_t kVersionMask = 0x0f;
constexpr uint32_t kBecnBit = 1U << 30;
constexpr uint32_t kAckRequestBit = 1U << 31;
constexpr unsigned kFlushLevelShift = 4;

template <typename T>
T take(const uint8_t*& at) {
  at += sizeof(T);
  return load_be<T>(at - sizeof(T));
}

template <typename T>
void put(uint8_t*& at, T value) {
  store_be(at, value);
  at += sizeof(T);
}

}  // namespace

bool parse_transport(std::span<const uint8_t> bytes, Transport& header) {
  if (bytes.size() < kBthSize) return false;
  const uint8_t* at = bytes.data();
  header.opcode = take<uint8_t>(at);
  const auto flags = take<uint8_t>(at);
  const OpcodeInfo& info = header.info();
  if (bytes.size() < info.header_size || (flags & kVersionMask) != 0) return false;

  header.solicited = (flags & kSolicitedBit) != 0;
  header.pad = flags >> kPadShift & 3;
  header.pkey = take<uint16_t>(at);
  header.dest_qp = Qpn{take<uint32_t>(at) & kMask24};
  const auto sequence = take<uint32_t>(at);
  header.ack_request = (sequence & kAckRequestBit) != 0;
  header.psn = Psn(sequence);

  if (info.has(kXrcEth)) header.srqn = take<uint32_t>(at) & kMask24;
  if (info.has(kDeth)) {
    header.qkey = take<uint32_t>(at);
    header.src_qp = Qpn{take<uint32_t>(at) & kMask24};
  }
  if (info.has(kFeth)) {
    const auto bits = take<uint32_t>(at);
    header.flush_type = bits & 0x0f;
    header.flush_level = bits >> kFlushLevelShift & 3;
  }
  if (info.has(kReth | kAtomicEth)) {
    header.va = take<uint64_t>(at);
    header.rkey = Key{take<uint32_t>(at)};
  }
  if (info.has(kReth)) header.dma_length = take<uint32_t>(at);
  if (info.has(kAtomicEth)) {
    header.swap_add = take<uint64_t>(at);
    header.compare = take<uint64_t>(at);
  }
  if (info.has(kAeth)) {
    const auto word = take<uint32_t>(at);
    header.syndrome = word >> 24;
    header.msn = word & kMask24;
  }
  if (info.has(kAtomicAckEth)) header.original = take<uint64_t>(at);
  if (info.has(kImmDt | kIeth)) header.immediate = take<uint32_t>(at);
  return true;
}

void emit_transport(const Transport& header, uint8_t* to) {
  const OpcodeInfo& info = header.info();
  put<uint8_t>(to, header.opcode);
  const bool cnp = header.opcode == kCnpOpcode;
  put<uint8_t>(to,
               (header.solicited ? kSolicitedBit : 0) | (cnp ? 0 : kMigratedBit) | header.pad << kPadShift);
  put<uint16_t>(to, header.pkey);
  put<uint32_t>(to, (cnp ? kBecnBit : 0) | (number(header.dest_qp) & kMask24));
  put<uint32_t>(to, (header.ack_request ? kAckRequestBit : 0) | header.psn.value());

  if (info.has(kXrcEth)) put<uint32_t>(to, header.srqn & kMask24);
  if (info.has(kDeth)) {
    put<uint32_t>(to, header.qkey);
    put<uint32_t>(to, number(header.src_qp));
  }
  if (info.has(kFeth))
    put<uint32_t>(to, (header.flush_level & 3) << kFlushLevelShift | (header.flush_type & 0x0f));
  if (info.has(kReth | kAtomicEth)) {
    put<uint64_t>(to, header.va);
    put<uint32_t>(to, static_cast<uint32_t>(header.rkey));
  }
  if (info.has(kReth)) put<uint32_t>(to, header.dma_length);
  if (info.has(kAtomicEth)) {
    put<uint64_t>(to, header.swap_add);
    put<uint64_t>(to, header.compare);
  }
  if (info.has(kAeth)) put<uint32_t>(to, uint32_t{header.syndrome} << 24 | (header.msn & kMask24));
  if (info.has(kAtomicAckEth)) put<uint64_t>(to, header.original);
  if (info.has(kImmDt | kIeth)) put<uint32_t>(to, header.immediate);
}

}  // namespace hicain::wire
