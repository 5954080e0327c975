// The InfiniBand transport headers: the BTH and whichever extended headers its opcode calls for.
#pragma once

#include <cstdint>
#include <span>

#include "wire/ids.h"
#include "wire/opcodes.h"

namespace hicain::wire {

inline constexpr size_t kMaxTransportHeaderSize = 44;
inline constexpr size_t kIcrcSize = 4;

// The AETH's syndrome: its top three bits, and for a NAK the code beneath them.
enum Syndrome : uint8_t {
  kSyndromeTypeMask = 0xe0,
  kSyndromeValueMask = 0x1f,
  kAckType = 0x00,
  kRnrNakType = 0x20,
  kNakType = 0x60,

  kAckWithoutCredits = kAckType | 0x1f,
  kNakSequence = kNakType | 0,
  kNakInvalidRequest = kNakType | 1,
  kNakRemoteAccess = kNakType | 2,
  kNakRemoteOperation = kNakType | 3,
};

// Members of a header that the opcode does not have are ignored, and read as zero.
struct Transport {
  // BTH
  uint8_t opcode = 0;
  bool solicited = false;
  bool ack_request = false;
  uint8_t pad = 0;
  uint16_t pkey = kDefaultPkey;
  Qpn dest_qp{};
  Psn psn;
  // XRCETH
  uint32_t srqn = 0;
  // DETH
  uint32_t qkey = 0;
  Qpn src_qp{};
  // FETH
  uint8_t flush_type = 0;
  uint8_t flush_level = 0;
  // RETH and AtomicETH
  uint64_t va = 0;
  Key rkey{};
  uint32_t dma_length = 0;
  uint64_t swap_add = 0;
  uint64_t compare = 0;
  // AETH and AtomicAckETH
  uint8_t syndrome = 0;
  uint32_t msn = 0;
  uint64_t original = 0;
  // ImmDt, or the IETH's key
  uint32_t immediate = 0;

  [[nodiscard]] const OpcodeInfo& info() const { return kOpcodes[opcode]; }
  bool operator==(const Transport&) const = default;
};

// The payload is padded to a multiple of four bytes.
constexpr uint8_t pad_for(size_t payload_size) {
  return -payload_size & 3;
}

// False if the bytes are too few or the version is wrong. An unknown opcode parses as a bare BTH.
bool parse_transport(std::span<const uint8_t> bytes, Transport& header);
// Writes header.info().header_size bytes.
void emit_transport(const Transport& header, uint8_t* to);

}  // namespace hicain::wire
