// Port 0 of a switch: it passes directed routes on, and leads to the switch's agent and to the built-in
// manager.
#pragma once

#include <deque>

#include "subnet/agent.h"

namespace hicain::subnet {

// The built-in manager has no port. It borrows the LID that users expect of a manager.
inline constexpr wire::Lid kManagerLid{1};

class ControlPort {
 public:
  struct Outgoing {
    Datagram datagram;
    PortNumber port = kNoPort;  // With none, it is routed by its DLID.
  };

  // What the built-in manager hears from one switch.
  class Listener {
   public:
    virtual ~Listener() = default;
    // The link has gone down, or has started again in Init.
    virtual void on_link(PortNumber port) = 0;
    virtual void on_datagram(PortNumber port, const Datagram& datagram) = 0;
  };

  explicit ControlPort(const NodeIdentity& identity) : agent_(identity) {}

  Agent& agent() { return agent_; }
  [[nodiscard]] const Agent& agent() const { return agent_; }

  // Null while the built-in manager is not in charge.
  void set_listener(Listener* listener) { listener_ = listener; }
  [[nodiscard]] bool is_for_listener(const Datagram& datagram) const {
    return listener_ != nullptr && datagram.route.dlid == kManagerLid && is_for_manager(datagram.mad);
  }

  // A datagram for the switch's LID, the permissive LID or the listener. False if nothing here can use it.
  bool receive(PortNumber port, Datagram datagram, Time now);
  void send(PortNumber port, const Datagram& datagram) {
    outbox_.push_back({.datagram = datagram, .port = port});
  }
  // Acts on what has changed in the agent, and returns the ports whose links must be retrained.
  std::vector<PortNumber> take_retrains();
  // Sends the traps that are due.
  void send_traps(Time now);
  // For the switch to empty.
  std::deque<Outgoing>& outbox() { return outbox_; }

 private:
  bool route_outbound(PortNumber port, Datagram& datagram, Time now);
  bool route_returning(PortNumber port, Datagram& datagram);
  bool pass_on(const wire::Mad& smp, unsigned port);
  bool pass_on_by_lid(const wire::Mad& smp, wire::Lid dlid);

  Agent agent_;
  Listener* listener_ = nullptr;
  std::deque<Outgoing> outbox_;
};

}  // namespace hicain::subnet
