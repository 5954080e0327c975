// A learning Ethernet switch. It does no I/O: it is given cables and the time.
#pragma once

#include <optional>
#include <vector>

#include "switch/egress.h"
#include "switch/fdb.h"
#include "switch/monitor.h"

namespace hicain::switching {

// A frame is copied once, from its ingress lane to its egress lane. While that is full the frame stays
// where it is, and so pushes back on its sender.
class Switch {
 public:
  struct Outcome {
    bool worked = false;  // If so, poll again before sleeping.
    bool links_changed = false;
    Time deadline = kNever;  // Poll again by then, even if no cable has news.
  };

  explicit Switch(size_t ports) : ports_(ports), fdb_(ports) {}

  // Gives every waiting lane one turn.
  Outcome poll(Time now);

  // Replacing one cable by another, as when it is wrapped, does not disturb the link. Null unplugs.
  void plug(PortId port, Cable* cable);
  // A port that is not enabled sends nothing and drops what it receives.
  void set_enabled(PortId port, bool enabled);
  void add_monitor(Monitor& monitor) { monitors_.push_back(&monitor); }
  void remove_monitor(Monitor& monitor) { std::erase(monitors_, &monitor); }

  [[nodiscard]] size_t port_count() const { return ports_.size(); }
  [[nodiscard]] bool enabled(PortId port) const { return ports_[port].enabled; }
  [[nodiscard]] bool up(PortId port) const { return ports_[port].up; }
  PortCounters& counters(PortId port) { return ports_[port].counters; }
  [[nodiscard]] const Fdb& fdb() const { return fdb_; }

 private:
  struct Port {
    Cable* cable = nullptr;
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
  bool forward(PortId ingress, const Frame& frame);
  void flood(PortId ingress, Lane lane, const Frame& frame);
  bool offer(PortId egress, Lane lane, const Frame& frame);
  void flush_later(PortId id);
  void flush_cables();

  std::vector<Port> ports_;
  std::vector<PortId> plugged_;  // Only these are polled.
  Fdb fdb_;
  std::vector<Monitor*> monitors_;
  Pass pass_;
  bool links_changed_ = false;
  std::vector<Source> sources_;
  std::vector<Source> used_up_;
  std::vector<PortId> egresses_;
  std::vector<PortId> to_flush_;
};

}  // namespace hicain::switching
