// PortInfo, and the changes of state that a manager asks for through it.
#include <bit>

#include "subnet/agent.h"

namespace hicain::subnet {

using namespace wire;
using namespace wire::port_info;

namespace {

constexpr uint8_t kVls0To7 = 4;  // Code N stands for 2^(N-1) VLs.
constexpr uint32_t kPortNumberMask = 0xff;

// A link has one width and speed. Management may narrow what is enabled, but not so as to rule those out.
struct LinkChoice {
  Field enabled, supported, active;
  uint8_t choices, chosen;
};
constexpr std::array kLinkChoices{
    LinkChoice{kWidthEnabled, kWidthSupported, kWidthActive, 0b11, kWidth4x},
    LinkChoice{kSpeedEnabled, kSpeedSupported, kSpeedActive, 0b111, 0b100},
    LinkChoice{kExtendedSpeedEnabled, kExtendedSpeedSupported, kExtendedSpeedActive, 0b11, 0b10},
};

// Fields that are only kept, to be read back.
constexpr std::array kKeptOfLinks{kVlHighLimit, kVlStallCount, kHeadOfQueueLife, kPhysicalErrorLimit,
                                  kOverrunLimit};
constexpr std::array kKeptOfEndPorts{kMkey, kMkeyLease, kMkeyProtection};

}  // namespace

void Agent::initialize(PortNumber number) {
  Port& port = ports_[number];
  port = {.disabled = port.disabled, .counters = port.counters};
  extras_[number] = {};
  Attribute& info = extras_[number].info;
  for (const LinkChoice& choice : kLinkChoices) {
    info.set(choice.enabled, choice.choices);
    info.set(choice.supported, choice.choices);
    info.set(choice.active, choice.chosen);
  }
  info.set(kDownDefault, PhysicalState::kPolling);
  info.set(kMtuCap, Mtu::k4096);
  info.set(kVlCap, kVls0To7);
  info.set(kArbitrationHighCap, kDataVls);
  info.set(kArbitrationLowCap, kDataVls);
  for (unsigned vl = 0; vl < kDataVls; ++vl)
    extras_[number].arbitration[0].set(vl_arbitration::kEntry[vl], vl << 8 | 1);
  if (!is_end_port(number)) return;

  info.set(kGuidCap, kGuids);
  info.set(port_info::kResponseTime, subnet::kResponseTime);
  port.capabilities = kHasTraps | kHasSlMapping | kHasSystemGuid | kHasExtendedSpeeds;
  if (is_switch()) {
    port.capabilities |= kHasSwitchPkeyTrap;
    port.guids[0] = identity_.guid;
    port.link_up = true;
    port.state = PortState::kActive;
  } else {
    port.capabilities |= kHasCapabilityNotice | kHasClientReregistration | kHasOtherChangesNotice;
    port.guids[0] = identity_.guid + (number - 1) * kPortGuidStep;
  }
}

Attribute Agent::port_info(PortNumber number) const {
  const Port& port = ports_[number];
  Attribute info = extras_[number].info;
  info.set(kState, port.state);
  info.set(kPhysicalState, port.physical_state());
  info.set(kNeighborMtu, port.mtu);
  info.set(kOperationalVls, std::bit_width(port.vls));
  info.set(kEnforceInbound, port.enforce_inbound);
  info.set(kEnforceOutbound, port.enforce_outbound);
  if (!is_end_port(number)) return info;
  info.set(kGidPrefix, port.gid_prefix);
  info.set(kLid, port.lid);
  info.set(kLmc, port.lmc);
  info.set(kSmLid, port.sm_lid);
  info.set(kSmSl, port.sm_sl);
  info.set(kSubnetTimeout, port.subnet_timeout);
  info.set(kCapabilities, port.capabilities);
  info.set(kMkeyViolations, port.mkey_violations);
  info.set(kPkeyViolations, port.pkey_violations);
  info.set(kQkeyViolations, port.qkey_violations);
  return info;
}

MadStatus Agent::answer_port_info(Request& request) {
  unsigned number = request.modifier & kPortNumberMask;
  if (number == 0 && !is_switch()) number = request.arrival;
  if (number > identity_.ports) return MadStatus::kInvalidValue;

  // A Set that is refused changes nothing, and like any other is answered with the present values.
  const bool is_valid = !request.is_set || is_valid_port_info(number, request.data);
  if (request.is_set && is_valid) {
    if (is_end_port(number)) set_end_port_info(number, request);
    if (number != 0) set_link_info(number, request);
  }
  request.data = port_info(number);
  request.data.set(kLocalPort, request.arrival);
  if (request.hides_mkey) request.data.set(kMkey, 0);
  return is_valid ? MadStatus::kOk : MadStatus::kInvalidValue;
}

bool Agent::is_valid_port_info(PortNumber number, const Attribute& info) const {
  if (is_end_port(number) && (info.get(kLid) >= kUnicastLids || info.get(kSmLid) >= kUnicastLids))
    return false;
  // A switch's own port has no link, and ignores the rest.
  if (number == 0) return true;

  for (const LinkChoice& choice : kLinkChoices) {
    if (info.get(choice.enabled) != 0 && (info.get(choice.enabled) & choice.chosen) == 0) return false;
  }
  if (info.get<Mtu>(kNeighborMtu) > Mtu::k4096 || info.get(kOperationalVls) > kVls0To7 ||
      info.get<PhysicalState>(kPhysicalState) > PhysicalState::kDisabled ||
      info.get<PhysicalState>(kDownDefault) > PhysicalState::kPolling) {
    return false;
  }
  const PortState present = ports_[number].state;
  switch (info.get<PortState>(kState)) {
    case PortState::kArmed: return present == PortState::kInit || present == PortState::kArmed;
    case PortState::kActive: return present >= PortState::kArmed;
    default: return info.get<PortState>(kState) <= PortState::kDown;
  }
}

void Agent::set_end_port_info(PortNumber number, const Request& request) {
  const Attribute& info = request.data;
  Port& port = ports_[number];
  Extras& extras = extras_[number];
  const auto update = [&]<typename T>(T& value, Field field, Change change) {
    if (std::exchange(value, info.get<T>(field)) != info.get<T>(field)) extras.changes |= change;
  };
  update(port.lid, kLid, kLidChanged);
  if (!is_switch()) update(port.lmc, kLmc, kLidChanged);
  update(port.sm_lid, kSmLid, kManagerChanged);
  update(port.sm_sl, kSmSl, kManagerChanged);
  update(port.subnet_timeout, kSubnetTimeout, kManagerChanged);
  update(port.gid_prefix, kGidPrefix, kGidsChanged);
  if (info.get<bool>(kClientReregister)) extras.changes |= kReregister;
  // A tool that sets the port, here or elsewhere, does not thereby become its manager.
  const bool runs_manager = (port.capabilities & kIsSm) != 0;
  if (request.origin != Origin::kCable) {
    if (runs_manager) port.manager_is_remote = false;
  } else if (!runs_manager || !port.owns(port.sm_lid)) {
    port.manager_is_remote = true;
  }
  for (const Field field : kKeptOfEndPorts) extras.info.set(field, info.get(field));
  // These can only be cleared.
  if (info.get(kMkeyViolations) == 0) port.mkey_violations = 0;
  if (info.get(kPkeyViolations) == 0) port.pkey_violations = 0;
  if (info.get(kQkeyViolations) == 0) port.qkey_violations = 0;
}

void Agent::set_link_info(PortNumber number, const Request& request) {
  const Attribute& info = request.data;
  Port& port = ports_[number];
  Extras& extras = extras_[number];
  for (const Field field : kKeptOfLinks) extras.info.set(field, info.get(field));
  for (const LinkChoice& choice : kLinkChoices) {
    if (info.get(choice.enabled) != 0)
      extras.info.set(choice.enabled, info.get(choice.enabled) & choice.choices);
  }
  if (info.get(kNeighborMtu) != 0) port.mtu = info.get<Mtu>(kNeighborMtu);
  if (const auto code = info.get(kOperationalVls); code != 0 && code != std::bit_width(port.vls)) {
    port.vls = 1U << (code - 1);
    extras.changes |= kVlsChanged;
  }
  port.enforce_inbound = is_switch() && info.get<bool>(kEnforceInbound);
  port.enforce_outbound = is_switch() && info.get<bool>(kEnforceOutbound);

  const auto state = info.get<PortState>(kState);
  const auto physical = info.get<PhysicalState>(kPhysicalState);
  if (physical != PhysicalState{}) port.disabled = physical == PhysicalState::kDisabled;
  if (physical != PhysicalState{} || state == PortState::kDown) {
    extras.changes |= kRetrain;
    restart_link(number, request.now);
  } else if (state != PortState{}) {
    enter(number, state, request.now);
  }
}

}  // namespace hicain::subnet
