// Lays out pcapng blocks. libpcap reads this format but cannot write it.
#include "fabric/pcapng.h"

#include <array>
#include <cstring>

#include "wire/bytes.h"

namespace hicain::fabric::pcapng {
namespace {

constexpr uint32_t kSectionHeader = 0x0a0d0d0a;
constexpr uint32_t kInterfaceDescription = 1;
constexpr uint32_t kInterfaceStatistics = 5;
constexpr uint32_t kEnhancedPacket = 6;

constexpr uint32_t kByteOrderMagic = 0x1a2b3c4d;
constexpr uint8_t kNanoseconds = 9;

constexpr uint16_t kOptionApplication = 4;
constexpr uint16_t kOptionInterfaceName = 2;
constexpr uint16_t kOptionTimeResolution = 9;
constexpr uint16_t kOptionPacketFlags = 2;
constexpr uint16_t kOptionInterfaceDrops = 5;

constexpr size_t kEmptyBlockSize = 12;
// After the type, the length, the interface, the time and the option's own header.
constexpr size_t kDropsOffset = 24;

template <typename T>
std::span<const uint8_t> bytes_of(const T& value) {
  return {reinterpret_cast<const uint8_t*>(&value), sizeof value};
}

std::span<const uint8_t> text(std::string_view value) {
  return {reinterpret_cast<const uint8_t*>(value.data()), value.size()};
}

template <typename T>
T load(std::span<const uint8_t> bytes, size_t offset) {
  T value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

using ErfHeader = std::array<uint8_t, 16>;

ErfHeader erf_header(Timestamp time, size_t packet_size) {
  constexpr uint8_t kTypeInfiniBand = 21;
  constexpr uint8_t kVariableLength = 0x04;
  constexpr uint64_t kSecond = 1'000'000'000;
  // Seconds and a binary fraction, little-endian unlike the rest.
  const uint64_t count = time.time_since_epoch().count();
  const uint64_t stamp = count / kSecond << 32 | (count % kSecond << 32) / kSecond;
  ErfHeader header{};
  for (size_t i = 0; i < sizeof stamp; ++i) header[i] = stamp >> (8 * i);
  header[8] = kTypeInfiniBand;
  header[9] = kVariableLength;
  wire::store_be<uint16_t>(&header[10], header.size() + packet_size);
  wire::store_be<uint16_t>(&header[14], packet_size);
  return header;
}

class Block {
 public:
  Block(Bytes& out, uint32_t type) : out_(out), start_(out.size()) { put(type, uint32_t{0}); }

  template <typename... Fields>
  void put(Fields... fields) {
    (append(bytes_of(fields)), ...);
  }

  void put_time(Timestamp time) {
    const uint64_t count = time.time_since_epoch().count();
    put(static_cast<uint32_t>(count >> 32), static_cast<uint32_t>(count));
  }

  void put_padded(std::span<const uint8_t> bytes) {
    append(bytes);
    out_.resize(out_.size() + (-bytes.size() & 3));
  }

  void put_option(uint16_t code, std::span<const uint8_t> value) {
    put(code, static_cast<uint16_t>(value.size()));
    put_padded(value);
  }

  // Ends the options, and gives the block's length at both of its ends.
  void finish() {
    put(uint32_t{0});
    const auto length = static_cast<uint32_t>(out_.size() + sizeof(uint32_t) - start_);
    put(length);
    std::memcpy(&out_[start_ + sizeof(uint32_t)], &length, sizeof length);
  }

 private:
  void append(std::span<const uint8_t> bytes) { out_.insert(out_.end(), bytes.begin(), bytes.end()); }

  Bytes& out_;
  size_t start_;
};

}  // namespace

void append_section_header(Bytes& out) {
  constexpr uint16_t kMajor = 1;
  constexpr uint16_t kMinor = 0;
  constexpr int64_t kUnknownLength = -1;
  Block block(out, kSectionHeader);
  block.put(kByteOrderMagic, kMajor, kMinor, kUnknownLength);
  block.put_option(kOptionApplication, text("HiCAIN"));
  block.finish();
}

void append_interface(Bytes& out, LinkType type, std::string_view name) {
  Block block(out, kInterfaceDescription);
  block.put(type, uint16_t{0}, kSnapLength);
  block.put_option(kOptionInterfaceName, text(name));
  block.put_option(kOptionTimeResolution, bytes_of(kNanoseconds));
  block.finish();
}

std::span<uint8_t> append_packet(Bytes& out, Interface interface, Direction direction, Timestamp time,
                                 std::span<const uint8_t> frame) {
  const bool erf = interface.type == LinkType::kErf;
  const auto length = static_cast<uint32_t>(frame.size() + (erf ? sizeof(ErfHeader) : 0));
  Block block(out, kEnhancedPacket);
  block.put(interface.number);
  block.put_time(time);
  block.put(length, length);
  if (erf) block.put(erf_header(time, frame.size()));
  const size_t offset = out.size();
  block.put_padded(frame);
  block.put_option(kOptionPacketFlags, bytes_of(static_cast<uint32_t>(direction)));
  block.finish();
  return std::span(out).subspan(offset, frame.size());
}

void append_statistics(Bytes& out, Timestamp time, uint64_t missed) {
  Block block(out, kInterfaceStatistics);
  block.put(uint32_t{0});
  block.put_time(time);
  block.put_option(kOptionInterfaceDrops, bytes_of(missed));
  block.finish();
}

Scan scan(std::span<const uint8_t> stream) {
  Scan found;
  while (stream.size() >= kEmptyBlockSize) {
    const auto type = load<uint32_t>(stream, 0);
    const auto length = load<uint32_t>(stream, sizeof type);
    if (length < kEmptyBlockSize || length > stream.size()) break;
    if (type == kEnhancedPacket) ++found.packets;
    if (type == kInterfaceStatistics && length >= kDropsOffset + sizeof(uint64_t)) {
      found.missed = load<uint64_t>(stream, kDropsOffset);
    }
    found.size += length;
    stream = stream.subspan(length);
  }
  return found;
}

}  // namespace hicain::fabric::pcapng
