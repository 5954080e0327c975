// Joins the adapter to its InfiniBand agents: their packets, their traps, and the events that they cause.
#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "nic/context.h"

namespace hicain::nic {

class Management {
 public:
  explicit Management(Context& context) : context_(context) {}

  void set_link(Port& port, bool up, bool infiniband);
  // For a packet from the cable to QP0 or QP1. False if it is for the host.
  bool take(const Port& port, const wire::Packet& packet);
  // Sends answers and traps, and reports what managers have changed. Returns whether it did anything.
  bool poll();
  [[nodiscard]] Time next_deadline() const { return had_infiniband_ ? context_.agent.deadline() : kNever; }

  // Whether a setting that paths depend on has changed since the last call.
  bool take_stale_paths() { return std::exchange(stale_paths_, false); }
  // Whether a manager has asked, since the last call, for the link to drop. It is to come back unless the
  // port is disabled.
  bool take_retraining(const Port& port) { return std::exchange(state_of(port).retrains, false); }

  // For the driver.
  [[nodiscard]] static hicain_cmd_port query(const Port& port);
  void process(const Port& port, hicain_cmd_mad& request);
  void change_capabilities(const Port& port, const hicain_cmd_capabilities& change);
  // Also enables the port, since no manager can reach one that is disabled.
  void on_driver_gone(const Port& port);
  [[nodiscard]] std::string_view description() const { return context_.agent.identity().description; }
  void set_description(std::string_view text) { context_.agent.set_description(text, context_.now); }

 private:
  struct PortState {
    std::vector<subnet::Datagram> outbox;  // for the cable
    uint32_t host_capabilities = 0;
    bool active = false;  // as the host was last told
    bool retrains = false;
  };

  PortState& state_of(const Port& port) { return states_[port.number() - 1]; }
  void queue(const Port& port, const subnet::Datagram& datagram);
  bool send_queued(const Port& port);
  bool report_changes(const Port& port);

  Context& context_;
  std::array<PortState, HICAIN_MAX_PORTS> states_;
  bool stale_paths_ = false;
  bool had_infiniband_ = false;
};

}  // namespace hicain::nic
