#include "subnet/control_port.h"

namespace hicain::subnet {

using namespace wire;

bool ControlPort::receive(PortNumber port, Datagram datagram, Time now) {
  Mad& message = datagram.mad;
  if (is_for_listener(datagram)) {
    listener_->on_datagram(port, datagram);
    return true;
  }
  if (message.mad_class() == MadClass::kDirectedRoute) {
    if (message.get(smp::kHopCount) > smp::kMaxHops) return false;
    return message.get<bool>(smp::kReturning) ? route_returning(port, datagram)
                                              : route_outbound(port, datagram, now);
  }

  const Port& own = agent_.port(0);
  if (!message.is_smp()) {
    const auto index = own.pkey_index(datagram.pkey);
    if (!index) return false;
    datagram.pkey = own.pkeys[*index];
  }
  const Verdict verdict = agent_.process(port, message, Origin::kCable, now, datagram.route.slid);
  if (verdict == Verdict::kNotMine) {
    // Whoever asks for a class that the switch lacks need not wait to find out.
    if (message.method() != Method::kGet && message.method() != Method::kSet) return false;
    message.respond(MadStatus::kUnsupportedAttribute);
  }
  if (verdict != Verdict::kConsumed) {
    datagram.turn_round();
    send(datagram.route.slid == Lid::kPermissive ? port : kNoPort, datagram);
  }
  return true;
}

// Section 14.2.2.2. The directed part of a route may have a part routed by LID before it, and another after
// it.
bool ControlPort::route_outbound(PortNumber port, Datagram& datagram, Time now) {
  Mad& message = datagram.mad;
  const auto hops = message.get(smp::kHopCount);
  const auto pointer = message.get(smp::kHopPointer);
  const auto final_lid = message.get<Lid>(smp::kDrDlid);
  if (pointer > hops + 1) return false;
  if (pointer == 0 && !is_unicast(message.get<Lid>(smp::kDrSlid))) return false;
  if (pointer <= hops) {
    if (pointer != 0) message.set(smp::kReturnPath[pointer], port);
    message.set(smp::kHopPointer, pointer + 1);
    if (pointer < hops) return pass_on(message, message.get(smp::kInitialPath[pointer + 1]));
    if (final_lid != Lid::kPermissive && !agent_.port(0).owns(final_lid))
      return pass_on_by_lid(message, final_lid);
  }

  const Verdict verdict = agent_.process(port, message, Origin::kCable, now, datagram.route.slid);
  if (verdict != Verdict::kAnswered) return verdict == Verdict::kConsumed;
  return pointer > hops ? pass_on_by_lid(message, datagram.route.slid) : route_returning(port, datagram);
}

// Section 14.2.2.4.
bool ControlPort::route_returning(PortNumber port, Datagram& datagram) {
  Mad& message = datagram.mad;
  const auto pointer = message.get(smp::kHopPointer);
  if (pointer == 0 || pointer > message.get(smp::kHopCount) + 1) return false;
  message.set(smp::kHopPointer, pointer - 1);
  if (pointer > 1) return pass_on(message, message.get(smp::kReturnPath[pointer - 1]));
  const auto first_lid = message.get<Lid>(smp::kDrSlid);
  if (first_lid != Lid::kPermissive) return pass_on_by_lid(message, first_lid);
  if (listener_ == nullptr) return false;
  listener_->on_datagram(port, datagram);
  return true;
}

bool ControlPort::pass_on(const Mad& smp, unsigned port) {
  if (port == 0 || port > agent_.identity().ports) return false;
  send(port, Datagram::smp(smp));
  return true;
}

bool ControlPort::pass_on_by_lid(const Mad& smp, Lid dlid) {
  if (!is_unicast(dlid)) return false;
  send(kNoPort, Datagram::smp(smp, agent_.port(0).lid, dlid));
  return true;
}

std::vector<PortNumber> ControlPort::take_retrains() {
  std::vector<PortNumber> retrains;
  for (unsigned port = 1; port <= agent_.identity().ports; ++port) {
    const unsigned changes = agent_.take_changes(port);
    if ((changes & kRetrain) != 0) retrains.push_back(port);
    if ((changes & kStateChanged) != 0 && !agent_.port(port).receives_data() && listener_ != nullptr) {
      listener_->on_link(port);
    }
  }
  return retrains;
}

void ControlPort::send_traps(Time now) {
  while (auto trap = agent_.take_trap(now)) {
    if (!is_for_listener(trap->datagram)) {
      send(kNoPort, trap->datagram);
      continue;
    }
    // The built-in manager knows already.
    trap->datagram.mad.set(mad::kMethod, Method::kTrapRepress);
    agent_.process(0, trap->datagram.mad, Origin::kTrusted, now);
  }
}

}  // namespace hicain::subnet
