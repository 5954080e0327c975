// The adapter's port: its addresses and groups, and the way out for RDMA packets.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/cable.h"
#include "hicain/commands.h"
#include "nic/counters.h"
#include "nic/memory.h"
#include "wire/roce.h"

namespace hicain::nic {

// Where packets can wait for room: a lane of the cable, or the adapter's own loop.
using Outlet = unsigned;
inline constexpr Outlet kLoopOutlet = kLanes;
inline constexpr Outlet kOutlets = kLoopOutlet + 1;

// An address vector, worked out for sending.
struct Path {
  wire::Envelope envelope;
  wire::Gid sgid;
  wire::Gid dgid;
  Outlet outlet = 0;
  bool multicast = false;
};

enum class Sent : uint8_t { kYes, kNoRoom, kBadPayload };

class Port {
 public:
  Port(Cable& cable, Memory& memory, Counters& counters);

  [[nodiscard]] Cable& cable() const { return cable_; }
  // Where packets that the adapter sends to itself come out.
  [[nodiscard]] Cable& loop() const { return *loop_exit_; }

  hicain_status set_gid(uint32_t index, const hicain_cmd_gid& entry);
  hicain_status attach(const wire::Gid& group, wire::Qpn qpn);
  hicain_status detach(const wire::Gid& group, wire::Qpn qpn);
  void detach_from_all(wire::Qpn qpn);
  void forget_addresses();

  // `flow` spreads connections over UDP source ports when the address has no flow label.
  [[nodiscard]] std::optional<Path> resolve(const hicain_address& address, uint32_t flow) const;
  // Whether the packet is for one of our GIDs or groups.
  [[nodiscard]] bool owns(const wire::Packet& packet) const;
  [[nodiscard]] std::span<const wire::Qpn> members(const wire::Gid& group) const;

  // `fill` is given the payload's place in the frame, and returns false if it cannot supply it.
  template <typename Fill>
  Sent send(const Path& path, Outlet outlet, wire::Transport& header, size_t payload_size, Fill fill) {
    const auto frame = reserve(outlet, path.envelope.frame_size(header, payload_size));
    if (frame.empty()) return Sent::kNoRoom;
    if (!fill(path.envelope.emit(header, payload_size, frame))) {
      memory_.settle();  // so that nothing lands later in room that the next packet takes
      return Sent::kBadPayload;
    }
    commit(path, outlet, frame);
    return Sent::kYes;
  }

  Sent send(const Path& path, wire::Transport& header) {
    return send(path, path.outlet, header, 0, [](std::span<uint8_t>) { return true; });
  }

  bool has_room(Outlet outlet, size_t frame_size) { return !reserve(outlet, frame_size).empty(); }
  void flush();

 private:
  struct GidEntry {
    wire::Gid gid;
    wire::Mac mac{};
    std::optional<uint16_t> vlan_id;
  };

  std::span<uint8_t> reserve(Outlet outlet, size_t size);
  void commit(const Path& path, Outlet outlet, std::span<const uint8_t> frame);

  Cable& cable_;
  Memory& memory_;
  Counters& counters_;
  std::unique_ptr<Cable> loop_entry_;
  std::unique_ptr<Cable> loop_exit_;
  std::map<uint32_t, GidEntry> gids_;
  std::map<wire::Gid, std::vector<wire::Qpn>> groups_;
  // While the link is down, packets are built here and lost, so that senders time out as they would on
  // hardware.
  std::vector<uint8_t> nowhere_;
};

}  // namespace hicain::nic
