// The base transport header's opcodes: what each means and which headers follow it.
#pragma once

#include <array>
#include <cstdint>

namespace hicain::wire {

// The top three bits of an opcode.
enum class Service : uint8_t { kRc = 0x00, kUc = 0x20, kUd = 0x60, kCnp = 0x80, kXrc = 0xa0 };

// The low five bits.
enum class Op : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle,
  kSendLast,
  kSendLastImm,
  kSendOnly,
  kSendOnlyImm,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastImm,
  kWriteOnly,
  kWriteOnlyImm,
  kReadRequest,
  kReadResponseFirst,
  kReadResponseMiddle,
  kReadResponseLast,
  kReadResponseOnly,
  kAck,
  kAtomicAck,
  kCompareSwap,
  kFetchAdd,
  kSendLastInv = 0x16,
  kSendOnlyInv,
  kFlush = 0x1c,
  kAtomicWrite,
};

constexpr uint8_t opcode(Service service, Op op) {
  return static_cast<uint8_t>(service) | static_cast<uint8_t>(op);
}
constexpr Service service_of(uint8_t opcode) {
  return static_cast<Service>(opcode & 0xe0);
}
constexpr Op op_of(uint8_t opcode) {
  return static_cast<Op>(opcode & 0x1f);
}

inline constexpr uint8_t kCnpOpcode = 0x81;
inline constexpr uint8_t kCnpPayloadSize = 16;  // all reserved

enum class Kind : uint8_t {
  kUnknown,
  kSend,
  kWrite,
  kRead,
  kAtomic,
  kFlush,
  kAtomicWrite,
  kReadResponse,
  kAck,
  kAtomicAck,
  kCnp,
};

// Extended headers, in their order on the wire, and then the packet's other traits.
enum Trait : uint16_t {
  kXrcEth = 1 << 0,
  kDeth = 1 << 1,
  kFeth = 1 << 2,
  kReth = 1 << 3,
  kAtomicEth = 1 << 4,
  kAeth = 1 << 5,
  kAtomicAckEth = 1 << 6,
  kImmDt = 1 << 7,
  kIeth = 1 << 8,
  kPayload = 1 << 9,
  kFirst = 1 << 10,  // begins a message
  kLast = 1 << 11,   // ends one
  kOnly = kFirst | kLast,
};

inline constexpr uint8_t kBthSize = 12;

struct OpcodeInfo {
  Kind kind = Kind::kUnknown;
  uint16_t traits = 0;
  uint8_t header_size = kBthSize;  // with the extended headers

  [[nodiscard]] constexpr bool has(unsigned trait) const { return (traits & trait) != 0; }
  [[nodiscard]] constexpr bool is_response() const {
    return kind == Kind::kReadResponse || kind == Kind::kAck || kind == Kind::kAtomicAck;
  }
};

namespace detail {

constexpr OpcodeInfo describe(Op op) {
  switch (op) {
    case Op::kSendFirst: return {Kind::kSend, kPayload | kFirst};
    case Op::kSendMiddle: return {Kind::kSend, kPayload};
    case Op::kSendLast: return {Kind::kSend, kPayload | kLast};
    case Op::kSendLastImm: return {Kind::kSend, kPayload | kLast | kImmDt};
    case Op::kSendLastInv: return {Kind::kSend, kPayload | kLast | kIeth};
    case Op::kSendOnly: return {Kind::kSend, kPayload | kOnly};
    case Op::kSendOnlyImm: return {Kind::kSend, kPayload | kOnly | kImmDt};
    case Op::kSendOnlyInv: return {Kind::kSend, kPayload | kOnly | kIeth};
    case Op::kWriteFirst: return {Kind::kWrite, kPayload | kFirst | kReth};
    case Op::kWriteMiddle: return {Kind::kWrite, kPayload};
    case Op::kWriteLast: return {Kind::kWrite, kPayload | kLast};
    case Op::kWriteLastImm: return {Kind::kWrite, kPayload | kLast | kImmDt};
    case Op::kWriteOnly: return {Kind::kWrite, kPayload | kOnly | kReth};
    case Op::kWriteOnlyImm: return {Kind::kWrite, kPayload | kOnly | kReth | kImmDt};
    case Op::kReadRequest: return {Kind::kRead, kOnly | kReth};
    case Op::kReadResponseFirst: return {Kind::kReadResponse, kPayload | kFirst | kAeth};
    case Op::kReadResponseMiddle: return {Kind::kReadResponse, kPayload};
    case Op::kReadResponseLast: return {Kind::kReadResponse, kPayload | kLast | kAeth};
    case Op::kReadResponseOnly: return {Kind::kReadResponse, kPayload | kOnly | kAeth};
    case Op::kAck: return {Kind::kAck, kOnly | kAeth};
    case Op::kAtomicAck: return {Kind::kAtomicAck, kOnly | kAeth | kAtomicAckEth};
    case Op::kCompareSwap:
    case Op::kFetchAdd: return {Kind::kAtomic, kOnly | kAtomicEth};
    case Op::kFlush: return {Kind::kFlush, kOnly | kFeth | kReth};
    case Op::kAtomicWrite: return {Kind::kAtomicWrite, kPayload | kOnly | kReth};
  }
  return {};
}

constexpr OpcodeInfo describe(uint8_t opcode) {
  if (opcode == kCnpOpcode) return {Kind::kCnp, kPayload | kOnly};
  const Op op = op_of(opcode);
  OpcodeInfo info = describe(op);
  switch (service_of(opcode)) {
    case Service::kRc: break;
    case Service::kXrc:
      if (!info.is_response()) info.traits |= kXrcEth;
      break;
    case Service::kUc:
      if (op > Op::kWriteOnlyImm) return {};
      break;
    case Service::kUd:
      if (op != Op::kSendOnly && op != Op::kSendOnlyImm) return {};
      info.traits |= kDeth;
      break;
    default: return {};
  }
  constexpr std::array<uint8_t, 9> kHeaderSizes{4, 8, 4, 16, 28, 4, 8, 4, 4};  // in the order of Trait
  for (unsigned bit = 0; bit < kHeaderSizes.size(); ++bit) {
    if (info.has(1U << bit)) info.header_size += kHeaderSizes[bit];
  }
  return info.kind == Kind::kUnknown ? OpcodeInfo{} : info;
}

}  // namespace detail

inline constexpr auto kOpcodes = [] {
  std::array<OpcodeInfo, 256> table{};
  for (unsigned opcode = 0; opcode < table.size(); ++opcode) {
    table[opcode] = detail::describe(static_cast<uint8_t>(opcode));
  }
  return table;
}();

}  // namespace hicain::wire
