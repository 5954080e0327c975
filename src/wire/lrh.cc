#include "wire/lrh.h"

#include <array>

namespace hicain::wire {
namespace {

constexpr uint16_t kReflectedPolynomial = 0xd008;
constexpr size_t kStride = 8;

// Row N gives the remainder of a byte followed by N zero bytes, so that eight bytes take one step.
constexpr auto kRemainders = [] {
  std::array<std::array<uint16_t, 256>, kStride> rows{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    unsigned crc = byte;
    for (auto& row : rows) {
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kReflectedPolynomial : 0);
      row[byte] = crc;
    }
  }
  return rows;
}();

}  // namespace

uint16_t compute_vcrc(std::span<const uint8_t> bytes) {
  uint16_t crc = 0xffff;
  for (; bytes.size() >= kStride; bytes = bytes.subspan(kStride)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), kStride);
    word = le64toh(word) ^ crc;
    crc = 0;
    for (size_t at = 0; at < kStride; ++at) crc ^= kRemainders[kStride - 1 - at][word >> 8 * at & 0xff];
  }
  for (const uint8_t byte : bytes) crc = crc >> 8 ^ kRemainders[0][(crc ^ byte) & 0xff];
  return ~crc;
}

bool vcrc_is_right(std::span<const uint8_t> frame) {
  if (frame.size() < kVcrcSize) return false;
  const uint16_t vcrc = htole16(compute_vcrc(frame.first(frame.size() - kVcrcSize)));
  return std::memcmp(frame.last(kVcrcSize).data(), &vcrc, kVcrcSize) == 0;
}

void seal_vcrc(std::span<uint8_t> frame) {
  const uint16_t vcrc = htole16(compute_vcrc(frame.first(frame.size() - kVcrcSize)));
  std::memcpy(frame.last(kVcrcSize).data(), &vcrc, kVcrcSize);
}

}  // namespace hicain::wire
