// The blocks of a pcapng file, in the machine's own byte order.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace hicain::fabric::pcapng {

using Bytes = std::vector<uint8_t>;
using Timestamp = std::chrono::time_point<std::chrono::system_clock, std::chrono::nanoseconds>;

inline constexpr uint32_t kSnapLength = 262144;

enum class Direction : uint8_t { kInbound = 1, kOutbound = 2 };

// Wireshark reads InfiniBand only inside ERF records.
enum class LinkType : uint16_t { kEthernet = 1, kErf = 197 };

struct Interface {
  uint32_t number = 0;
  LinkType type = LinkType::kEthernet;
};

void append_section_header(Bytes& out);
// Interfaces are numbered in the order of these calls.
void append_interface(Bytes& out, LinkType type, std::string_view name);
// Returns the copy of the frame.
std::span<uint8_t> append_packet(Bytes& out, Interface interface, Direction direction, Timestamp time,
                                 std::span<const uint8_t> frame);
// Closes a capture with the number of frames that it missed.
void append_statistics(Bytes& out, Timestamp time, uint64_t missed);

// The whole blocks at the start of a stream that the functions above wrote.
struct Scan {
  size_t size = 0;
  uint64_t packets = 0;
  std::optional<uint64_t> missed;
};
Scan scan(std::span<const uint8_t> stream);

}  // namespace hicain::fabric::pcapng
