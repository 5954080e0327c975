// A switch with two separate planes: learning Ethernet, and InfiniBand. It does no I/O: it is given cables
// and the time.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "subnet/control_port.h"
#include "switch/egress.h"
#include "switch/fdb.h"
#include "switch/monitor.h"

namespace hicain::switching {

enum class Mode : uint8_t { kEthernet, kInfiniBand };

// Port N is InfiniBand's port N + 1, and that number is a byte.
inline constexpr size_t kMaxInfinibandPorts = subnet::kMaxPorts;

struct Identity {
  static constexpr uint64_t kFirstGuid = 0x0248'4341'5300'0001;

  uint64_t guid = kFirstGuid;
  std::string description = "HiCAIN switch";
  // No switch at all: two ports, each of which sends whatever the other receives.
  bool plain_wire = false;
};

// A frame is copied once, from its ingress lane to its egress lane. While that is full the frame stays
// where it is, and so pushes back on its sender.
class Switch {
 public:
  struct Outcome {
    bool worked = false;  // If so, poll again before sleeping.
    bool links_changed = false;
    Time deadline = kNever;  // Poll again by then, even if no cable has news.
  };

  static constexpr uint64_t guid_of(size_t index) { return Identity::kFirstGuid + index; }

  explicit Switch(size_t ports, const Identity& identity = {});

  // Gives every waiting lane one turn.
  Outcome poll(Time now);

  // Replacing one cable by another, as when it is wrapped, does not disturb the link. Null unplugs.
  void plug(PortId port, Cable* cable);
  // A port that is not enabled sends nothing and drops what it receives.
  void set_enabled(PortId port, bool enabled);
  // Frames in the cable are then read in the new mode, so the caller should replace it.
  void set_mode(PortId port, Mode mode);
  // The ports that InfiniBand management has reset, disabled or enabled. Their far ends should see the link
  // drop, and come back if the port is enabled.
  std::vector<PortId> take_retrains() { return std::exchange(retrains_, {}); }
  void add_monitor(Monitor& monitor) { monitors_.push_back(&monitor); }
  void remove_monitor(Monitor& monitor) { std::erase(monitors_, &monitor); }

  [[nodiscard]] size_t port_count() const { return ports_.size(); }
  [[nodiscard]] bool enabled(PortId port) const { return ports_[port].enabled; }
  [[nodiscard]] bool up(PortId port) const { return ports_[port].up; }
  [[nodiscard]] Mode mode(PortId port) const {
    return port == kOwnPort ? Mode::kInfiniBand : ports_[port].mode;
  }
  [[nodiscard]] const subnet::Agent& agent() const { return control_.agent(); }
  subnet::ControlPort& control_port() { return control_; }
  PortCounters& counters(PortId port) { return ports_[port].counters; }
  [[nodiscard]] const Fdb& fdb() const { return fdb_; }

 private:
  struct Port {
    Cable* cable = nullptr;
    Mode mode = Mode::kEthernet;
    bool is_infiniband = false;  // Never on a plain wire, whatever its mode.
    bool enabled = true;
    bool cable_up = false;
    bool up = false;
    bool needs_flush = false;
    // The lanes that are in `sources_`.
    unsigned ingress_lanes = 0;
    unsigned backlog_lanes = 0;
    PortCounters counters;
    Egress egress{counters};
  };

  // An ingress lane or a backlog that has frames. It keeps its place in the queue until it has used
  // up its turn, so those that compete for one egress get equal shares of bytes.
  struct Source {
    PortId port = 0;
    Lane lane = 0;
    bool is_backlog = false;
    size_t spent = 0;
  };
  enum class Turn : uint8_t { kBlocked, kUsedUp, kEmptied };

  // What to do with a frame. Its egress ports are in `egresses_`.
  struct Decision {
    Lane lane = 0;
    bool flood = false;
    bool link_local = false;
    bool pfc = false;
    bool unlearned = false;
    std::optional<Drop> drop;
  };

  void update_link(PortId id);
  void find_sources();
  void serve_sources();
  Turn serve(Source& source);
  Decision decide(PortId ingress, const Frame& frame);
  Decision decide_on_wire(PortId ingress, Lane lane);
  bool forward(PortId ingress, Lane lane, const Frame& frame);
  void flood(PortId ingress, Lane lane, const Frame& frame);
  [[nodiscard]] bool is_held_up(const Path& path, const Frame& frame) const {
    return std::ranges::any_of(monitors_,
                               [&](const Monitor* monitor) { return monitor->holds_up(path, frame); });
  }
  bool offer(PortId egress, Lane lane, const Frame& frame, const Head& head = {});
  void add_to_backlog(PortId egress, Lane lane, PortId ingress, Egress::SharedBytes bytes, Crc crc);
  void flush_later(PortId id);
  void flush_cables();

  void serve_control_port();
  bool forward_infiniband(PortId ingress, const Frame& frame);
  std::optional<Drop> check_arrival(PortId ingress, const Frame& frame, wire::Packet& packet) const;
  std::optional<Drop> route(PortId ingress, const wire::Packet& packet);
  void add_exit(PortId ingress, PortId egress, const wire::Packet& packet);
  void clear_exits();
  static Head head_of(const wire::Packet& packet, uint8_t vl);
  void replicate(PortId ingress, const Frame& frame, const wire::Packet& packet);
  std::optional<Drop> consume(PortId ingress, const Frame& frame, const wire::Packet& packet);
  void send_own_packets();
  void follow_agent();
  void count_refusals(const wire::Packet& packet);
  void count_offer(PortId egress, Egress::Offer offer, std::span<const uint8_t> frame);

  std::vector<Port> ports_;
  std::vector<PortId> plugged_;  // Only these are polled.
  Fdb fdb_;
  subnet::ControlPort control_;
  bool plain_wire_;
  bool has_infiniband_ = false;  // Or once had.
  std::vector<Monitor*> monitors_;
  Pass pass_;
  bool links_changed_ = false;
  bool stale_links_ = false;  // Management has changed `enabled` in the midst of a pass.
  std::vector<PortId> retrains_;
  std::vector<Source> sources_;
  std::vector<Source> used_up_;
  std::vector<PortId> egresses_;
  std::vector<uint8_t> egress_vls_;  // On InfiniBand, one for each of `egresses_`.
  std::vector<std::pair<PortId, Drop>> refusals_;
  std::vector<PortId> to_flush_;
};

}  // namespace hicain::switching
