// Which MADs are the agent's, the M_Key check, link events and traps.
#include "subnet/agent.h"

#include <algorithm>

namespace hicain::subnet {

using namespace wire;

namespace {

void count_violation(uint16_t& counter) {
  if (counter != UINT16_MAX) ++counter;
}

Attribute describe_bad_key(const Packet& packet, uint32_t key, const notice::PacketFields& fields) {
  Attribute details;
  details.set(notice::kSlid, packet.lrh->slid);
  details.set(notice::kDlid, packet.lrh->dlid);
  details.set(fields.key, key);
  details.set(fields.sl, packet.lrh->sl);
  details.set(fields.source_qp, packet.transport.src_qp);
  details.set(fields.dest_qp, packet.transport.dest_qp);
  details.fill(fields.sgid, packet.sgid.bytes);
  details.fill(fields.dgid, packet.dgid.bytes);
  return details;
}

}  // namespace

Agent::Agent(const NodeIdentity& identity)
    : identity_(identity), ports_(identity.ports + 1), extras_(identity.ports + 1) {
  for (unsigned number = is_switch() ? 0 : 1; number <= identity.ports; ++number) initialize(number);
}

Verdict Agent::receive(PortNumber number, Datagram& datagram, Time now) {
  Mad& request = datagram.mad;
  const Port& port = ports_[number];
  const auto pkey = port.pkey_index(datagram.pkey);
  if (!request.is_smp() && !(pkey && port.sends_data())) return Verdict::kNotMine;

  // A directed route ends here, or ended at a switch from which the SMP came on by LID.
  const bool directed = request.mad_class() == MadClass::kDirectedRoute;
  const auto hops = request.get(smp::kHopCount);
  const bool by_lid = request.get<Lid>(smp::kDrDlid) != Lid::kPermissive;
  if (directed && (hops > smp::kMaxHops || request.get(smp::kHopPointer) != hops + (by_lid ? 1 : 0))) {
    return Verdict::kNotMine;
  }

  const Verdict verdict = process(number, request, Origin::kCable, now, datagram.route.slid);
  if (verdict != Verdict::kAnswered) return verdict;
  datagram.turn_round();
  if (directed && !by_lid && hops != 0) {
    request.set(smp::kReturnPath[hops], number);
    datagram = Datagram::smp(request);
  } else if (!request.is_smp()) {
    const auto vl = port.vl_for(datagram.route.sl);
    if (!vl) return Verdict::kConsumed;
    datagram.route.vl = *vl;
    datagram.pkey = port.pkeys[*pkey];
  }
  return verdict;
}

Verdict Agent::process(PortNumber number, Mad& message, Origin origin, Time now, Lid slid) {
  const Method method = message.method();
  const bool is_mine = message.is_smp()
                           ? method != Method::kTrap && (is_switch() || message.attribute() != sm_info::kId)
                           : message.mad_class() == MadClass::kPerformance;
  if (!is_mine || message.is_response()) return Verdict::kNotMine;

  Request request{.arrival = number,
                  .is_set = method == Method::kSet,
                  .modifier = message.modifier(),
                  .data = message.data(),
                  .origin = origin,
                  .now = now};
  if (message.is_smp() && !check_mkey(message, slid, request)) return Verdict::kConsumed;
  if (method == Method::kTrapRepress) {
    if (message.is_smp()) extras_[end_port(number)].traps.repress(message.get(mad::kTransaction));
    return Verdict::kConsumed;
  }

  if (message.get(mad::kBaseVersion) != 1 || message.get(mad::kClassVersion) != 1) {
    message.respond(MadStatus::kBadVersion);
  } else if (method != Method::kGet && method != Method::kSet) {
    message.respond(MadStatus::kUnsupportedMethod);
  } else if (message.is_smp()) {
    if (!request.is_set) request.data = {};
    message.respond(answer(message.attribute(), request));
    message.fill(mad::kData, request.data.bytes);
  } else {
    message.respond(performance_.answer(message, ports_, identity_.type));
  }
  return Verdict::kAnswered;
}

// Section 14.2.4. A wrong key starts the lease, at whose end anyone may read the key.
bool Agent::check_mkey(const Mad& message, Lid slid, Request& request) {
  if (request.origin == Origin::kTrusted) return true;
  const PortNumber number = end_port(request.arrival);
  Extras& extras = extras_[number];
  if (request.now >= extras.lease_end) extras.info.set(port_info::kMkeyProtection, 0);

  const auto mkey = extras.info.get(port_info::kMkey);
  if (mkey == 0 || mkey == message.get(smp::kMkey)) {
    extras.lease_end = kNever;
    return true;
  }
  const auto protection = extras.info.get(port_info::kMkeyProtection);
  request.hides_mkey = protection != 0;
  if (message.method() == Method::kGet && protection < 2) return true;

  const std::chrono::seconds lease(extras.info.get(port_info::kMkeyLease));
  if (lease.count() != 0) extras.lease_end = std::min(extras.lease_end, request.now + lease);
  count_violation(ports_[number].mkey_violations);
  Attribute details;
  details.set(notice::kSlid, slid);
  details.set(notice::kSmpMethod, message.method());
  details.set(notice::kSmpAttribute, message.attribute());
  details.set(notice::kSmpModifier, message.modifier());
  details.set(notice::kSmpMkey, message.get(smp::kMkey));
  raise(number, notice::kBadMkey, details, request.now);
  return false;
}

void Agent::set_link(PortNumber number, bool up, Time now) {
  if (std::exchange(ports_[number].link_up, up) != up) restart_link(number, now);
}

void Agent::set_disabled(PortNumber number, bool disabled, Time now) {
  if (std::exchange(ports_[number].disabled, disabled) != disabled) restart_link(number, now);
}

void Agent::restart_link(PortNumber number, Time now) {
  enter(number, PortState::kDown, now);
  if (ports_[number].link_up && !ports_[number].disabled) enter(number, PortState::kInit, now);
}

void Agent::reset(PortNumber number, Time now) {
  set_link(number, false, now);
  initialize(number);
  extras_[number].changes =
      kStateChanged | kLidChanged | kManagerChanged | kPkeysChanged | kGidsChanged | kVlsChanged;
}

void Agent::enter(PortNumber number, PortState state, Time now) {
  Port& port = ports_[number];
  if (std::exchange(port.state, state) == state) return;
  extras_[number].changes |= kStateChanged;
  if (state == PortState::kDown) ++port.counters.link_downed;
  if (!is_switch() || state > PortState::kInit) return;
  port_state_changed_ = true;
  Attribute details;
  details.set(notice::kSwitchLid, ports_[0].lid);
  raise(0, notice::kLinkStateChange, details, now);
}

void Agent::change_capabilities(PortNumber number, uint32_t set, uint32_t clear, Time now) {
  uint32_t& capabilities = ports_[number].capabilities;
  const uint32_t before = std::exchange(capabilities, (capabilities | set) & ~clear);
  if (before != capabilities) raise_local_change(number, false, now);
}

void Agent::set_description(std::string_view description, Time now) {
  if (std::exchange(identity_.description, description) == description) return;
  for (unsigned number = end_port(1); number <= end_port(identity_.ports); ++number)
    raise_local_change(number, true, now);
}

void Agent::raise_local_change(PortNumber number, bool of_description, Time now) {
  Attribute details;
  details.set(notice::kChangedLid, ports_[number].lid);
  details.set(notice::kCapabilities, ports_[number].capabilities);
  details.set(notice::kOtherChanges, of_description);
  details.set(notice::kDescriptionChanged, of_description);
  raise(number, notice::kLocalChange, details, now);
}

void Agent::report_bad_pkey(PortNumber number, const Packet& packet, Time now) {
  count_violation(ports_[number].pkey_violations);
  if (is_end_port(number)) {
    return raise(number, notice::kBadPkey,
                 describe_bad_key(packet, packet.transport.pkey, notice::kAtEndPort), now);
  }
  Attribute details = describe_bad_key(packet, packet.transport.pkey, notice::kAtSwitch);
  details.set(notice::kValidDetails, packet.has_grh() ? 0xff : 0x3f);
  details.set(notice::kEnforcingLid, ports_[0].lid);
  details.set(notice::kEnforcingPort, number);
  raise(0, notice::kBadPkeyAtSwitch, details, now);
}

void Agent::report_bad_qkey(PortNumber number, const Packet& packet, Time now) {
  count_violation(ports_[number].qkey_violations);
  raise(number, notice::kBadQkey, describe_bad_key(packet, packet.transport.qkey, notice::kAtEndPort), now);
}

void Agent::raise(PortNumber number, notice::Trap trap, Attribute details, Time now) {
  if (!can_trap(number)) return;
  const auto type = trap >= notice::kBadMkey       ? notice::kSecurity
                    : trap == notice::kLocalChange ? notice::kInformation
                                                   : notice::kUrgent;
  details.set(notice::kIsGeneric, true);
  details.set(notice::kType, type);
  details.set(notice::kProducer, identity_.type);
  details.set(notice::kTrap, trap);
  details.set(notice::kIssuerLid, ports_[number].lid);
  extras_[number].traps.raise(details, now);
}

// A manager that has yet to give the port a LID will read it anyway.
bool Agent::can_trap(PortNumber number) const {
  const Port& port = ports_[number];
  return port.state != PortState::kDown && is_unicast(port.lid) && is_unicast(port.sm_lid);
}

std::optional<Agent::Trap> Agent::take_trap(Time now) {
  for (unsigned number = end_port(1); number <= end_port(identity_.ports); ++number) {
    while (const auto trap = extras_[number].traps.take(now)) {
      if (!can_trap(number)) continue;
      Datagram datagram = Datagram::smp(*trap, ports_[number].lid, ports_[number].sm_lid);
      datagram.mad.set(smp::kMkey, extras_[number].info.get(port_info::kMkey));
      return Trap{.port = static_cast<PortNumber>(number), .datagram = datagram};
    }
  }
  return std::nullopt;
}

Time Agent::deadline() const {
  Time first = kNever;
  for (unsigned number = end_port(1); number <= end_port(identity_.ports); ++number) {
    first = std::min(first, extras_[number].traps.deadline());
  }
  return first;
}

}  // namespace hicain::subnet
