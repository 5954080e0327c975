// One end of a cable, as an adapter or a switch sees it, whatever the medium.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace hicain {

// Each lane has its own credit and keeps its own order, so a full lane holds up no other.
// Lanes 0-7 are the Ethernet priorities, or InfiniBand's data VLs. The last is for link management
// or VL15, and overtakes data.
using Lane = unsigned;
inline constexpr Lane kLanes = 9;
inline constexpr Lane kManagementLane = kLanes - 1;

// An MTU of 9216 with an Ethernet header and two VLAN tags. Frames carry no FCS.
inline constexpr size_t kMaxFrameSize = 9238;

// Between our own devices the CRCs are left blank, since nothing can damage the frame. Whoever
// shows such a frame to others or alters it (a socket, a capture, a fault) first calls wire::seal.
enum class Crc : uint8_t { kPresent, kDeferred };

struct Frame {
  // May lie in memory that the peer can still write: copy headers before checking them.
  std::span<const uint8_t> bytes;
  Crc crc = Crc::kPresent;
};

class Cable {
 public:
  Cable() = default;
  Cable(const Cable&) = delete;
  Cable& operator=(const Cable&) = delete;
  virtual ~Cable() = default;

  // A cable that is down has no room and no frames.
  [[nodiscard]] virtual bool up() const = 0;

  // Room for one frame of exactly `size` bytes, or nothing while the lane has no credit.
  // A reservation that is not committed is forgotten by the next one.
  virtual std::span<uint8_t> reserve(Lane lane, size_t size) = 0;
  // Sends the frame last reserved. Its bytes may still be filled in until flush().
  virtual void commit(Crc crc) = 0;

  // Bit N is set when lane N has a frame waiting.
  virtual unsigned readable_lanes() = 0;
  // The lane's oldest frame, with no bytes if there is none. They stay valid until pop() and then flush().
  virtual Frame peek(Lane lane) = 0;
  virtual void pop(Lane lane) = 0;

  // Ends a batch: the peer gets the committed frames, and credit for the popped ones.
  virtual void flush() = 0;

  // An end that knows it will take nothing for a while (a paused VM) says so, and its peer need not wait.
  virtual void announce_stall(bool /*stalled*/) {}
  [[nodiscard]] virtual bool peer_stalled() const { return false; }
};

}  // namespace hicain
