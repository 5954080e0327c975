// Frames for the tests of cables and switches, and short ways to send and receive them.
#pragma once

#include <numeric>
#include <vector>

#include "base/lanes.h"
#include "wire/bytes.h"
#include "wire/icrc.h"

namespace hicain::frames {

using Bytes = std::vector<uint8_t>;
using Frames = std::vector<Bytes>;

inline constexpr wire::Mac kBroadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
inline constexpr uint16_t kEthertypeExperimental = 0x88b5;

inline wire::Mac station(unsigned number) {
  return {2, 0, 0, 0, static_cast<uint8_t>(number >> 8), static_cast<uint8_t>(number)};
}

struct Plain {
  wire::Mac dst = station(1);
  wire::Mac src = station(0);
  std::optional<uint16_t> tci;
  size_t size = 64;
  uint32_t serial = 0;
};

// The payload differs with the serial number, which fills the last four bytes.
inline Bytes make(const Plain& plain) {
  Bytes frame(plain.size);
  std::iota(frame.begin(), frame.end(), static_cast<uint8_t>(plain.serial));
  wire::emit_ethernet(
      {.dst = plain.dst, .src = plain.src, .tci = plain.tci, .ethertype = kEthertypeExperimental},
      frame.data());
  wire::store_be(&frame[frame.size() - sizeof plain.serial], plain.serial);
  return frame;
}

inline uint32_t serial_of(const Bytes& frame) {
  return wire::load_be<uint32_t>(&frame[frame.size() - sizeof(uint32_t)]);
}

// An RC send from station 0 to station 1, with its ICRC left blank.
inline Bytes make_roce(uint32_t psn = 0, uint8_t traffic_class = 0) {
  constexpr uint8_t kRcSendOnly = 4;
  constexpr size_t kPayloadSize = 32;
  constexpr std::array<uint8_t, 4> kAddress = {10, 0, 0, 1};
  const wire::Gid gid = wire::Gid::from_ipv4(kAddress.data());
  const wire::Envelope envelope(
      {.dmac = station(1), .smac = station(0), .sgid = gid, .dgid = gid, .traffic_class = traffic_class});
  wire::Transport header{.opcode = kRcSendOnly, .psn = wire::Psn(psn)};
  Bytes frame(envelope.frame_size(header, kPayloadSize));
  std::ranges::fill(envelope.emit(header, kPayloadSize, frame), 0x5a);
  return frame;
}

inline Bytes sealed(Bytes frame) {
  wire::seal(frame);
  return frame;
}

// Sends one frame as a batch of its own. False if the lane has no credit.
inline bool send(Cable& cable, const Bytes& frame, Lane lane = 0, Crc crc = Crc::kPresent) {
  const bool sent = send_frame(cable, lane, {.bytes = frame, .crc = crc});
  cable.flush();
  return sent;
}

// Takes what is waiting in a lane, up to `most` frames.
inline Frames receive(Cable& cable, Lane lane = 0, size_t most = SIZE_MAX) {
  Frames received;
  while (received.size() < most && (cable.readable_lanes() & lane_bit(lane)) != 0) {
    const std::span<const uint8_t> bytes = cable.peek(lane).bytes;
    if (bytes.empty()) break;
    received.emplace_back(bytes.begin(), bytes.end());
    cable.pop(lane);
    cable.flush();
  }
  return received;
}

// Sends numbered frames until the lane has no credit, and returns them.
inline Frames fill(Cable& cable, Plain plain = {}, Lane lane = 0) {
  Frames sent;
  for (; send(cable, make(plain), lane); ++plain.serial) sent.push_back(make(plain));
  return sent;
}

inline void append(Frames& all, const Frames& more) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace hicain::frames
