// How an identifier comes by its port, its addresses and its path.
#include <cstring>

#include "host/services/rdma_cm.h"

namespace hicain::host::services {

using namespace wire;

namespace {

constexpr uint16_t kFirstEphemeralPort = 32768, kEphemeralPorts = 28232;
constexpr uint64_t kPortMask = UINT16_MAX;
// About a quarter of a second, as Linux assumes.
constexpr uint8_t kRocePacketLife = 16;

uint64_t service_base(uint16_t port_space) {
  return uint64_t{port_space} << 16;
}

// An address of AF_IB may name a port space of IP in its service ID.
std::optional<uint16_t> port_space_of(const SocketAddress& address, uint16_t own) {
  if (address.family != AF_IB) return own;
  const uint64_t mask = address.service_mask & ~kPortMask;
  for (const uint16_t space : {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP}) {
    if ((own == RDMA_PS_IB || own == space) && (address.service & mask) == (service_base(space) & mask))
      return space;
  }
  return std::nullopt;
}

}  // namespace

CmId::~CmId() {
  if (claimed_service_) cm_.release(*claimed_service_, *this);
}

uint64_t CmId::service_of(const SocketAddress& address) const {
  return address.family == AF_IB ? address.service : service_base(port_space_) | address.port();
}

SocketAddress CmId::as_infiniband(bool of_source) const {
  const SocketAddress& address = of_source ? source_ : destination_;
  if (address.family == AF_IB) return address;
  return {.family = AF_IB,
          .host = of_source ? sgid_ : dgid_,
          .service = service_of(address),
          .service_mask = 0,
          .pkey = pkey_};
}

void CmId::attach(PortServices& port, const IpAddress* address) {
  const LocalPort& local = port.local;
  port_ = &port;
  if (address) own_ = *address;
  sgid_ = local.is_infiniband() ? local.settings().gid(0) : own_.ip;
  pkey_ = local.ip_pkey();
  psn_ = local.random() & kMask24;
}

int CmId::attach_to_source() {
  const Origin origin = source_.family == AF_IB ? cm_.find_gid(source_.host) : cm_.find_address(source_);
  if (!origin.port) return ENODEV;
  if (port_space_ == RDMA_PS_IPOIB && !origin.port->local.is_infiniband()) return EINVAL;
  attach(*origin.port, origin.address);
  if (source_.family == AF_IB) {
    sgid_ = source_.host;
    pkey_ = source_.pkey;
  }
  return 0;
}

int CmId::attach_towards_destination() {
  const Origin origin = cm_.route_to(destination_);
  if (!origin.port) return destination_.family == AF_IB || destination_.is_any() ? ENODEV : ENETUNREACH;
  if (port_space_ == RDMA_PS_IPOIB && !origin.port->local.is_infiniband()) return EINVAL;
  attach(*origin.port, origin.address);
  if (destination_.is_any()) {
    source_.make_loopback();
  } else if (source_.family == AF_IB) {
    source_.host = sgid_;
    pkey_ = source_.pkey = destination_.pkey;
  } else {
    source_.host = own_.ip;
    source_.scope = source_.is_link_local() ? own_.interface : 0;
  }
  return 0;
}

int CmId::conflict_at(uint64_t service, bool may_share) const {
  for (const CmId* other : cm_.owners_of(service)) {
    if (other == this || (may_share && other->shares_port_)) continue;
    const bool same_family = source_.family == other->source_.family;
    if (!same_family && *one_family_ && *other->one_family_) continue;
    if (source_.is_any() || other->source_.is_any()) return EADDRNOTAVAIL;
    if (same_family && source_.host == other->source_.host && source_.scope == other->source_.scope)
      return EADDRINUSE;
  }
  return 0;
}

int CmId::claim_port() {
  const auto space = port_space_of(source_, port_space_);
  if (!space) return EPROTONOSUPPORT;
  uint64_t service = service_base(*space) | source_.port();
  if (source_.port() != 0) {
    if (const int error = conflict_at(service, shares_port_)) return error;
  } else {
    const uint64_t start = cm_.random()();
    for (unsigned tries = 0; tries == 0 || !cm_.owners_of(service).empty(); ++tries) {
      if (tries == kEphemeralPorts) return EADDRNOTAVAIL;
      service = service_base(*space) | (kFirstEphemeralPort + (start + tries) % kEphemeralPorts);
    }
  }
  source_.service = source_.family == AF_IB ? service : service & kPortMask;
  source_.service_mask = UINT64_MAX;
  claimed_service_ = service;
  cm_.claim(service, *this);
  return 0;
}

int CmId::bind(const SocketAddress& address) {
  if (state_ != State::kIdle || (address.is_link_local() && address.scope == 0)) return EINVAL;
  const std::optional<bool> chosen = one_family_;
  source_ = address;
  one_family_ = chosen.value_or(address.family == AF_INET);
  int error = address.is_any() ? 0 : attach_to_source();
  if (error == 0) error = claim_port();
  if (error != 0) {
    source_ = {};
    port_ = nullptr;
    one_family_ = chosen;
    return error;
  }
  destination_ = SocketAddress{.family = address.family};
  state_ = State::kBound;
  return 0;
}

int CmId::resolve_address(const std::optional<SocketAddress>& source, const SocketAddress& destination,
                          Duration timeout) {
  if (state_ != State::kBound) {
    const SocketAddress any{.family = destination.family, .service_mask = 0, .pkey = destination.pkey};
    if (const int error = bind(source.value_or(any))) return error;
  }
  if (source_.family != destination.family) return EINVAL;
  destination_ = destination;
  const auto unattached = port_ ? std::nullopt : std::optional(source_);
  if (const int error = port_ ? 0 : attach_towards_destination()) return error;

  state_ = State::kResolvingAddress;
  if (destination.family == AF_IB || destination.host.is_multicast()) {
    dgid_ = destination.is_any() ? sgid_ : destination.host;
    if (destination.family != AF_IB && port_->local.is_infiniband())
      dgid_ = port_->ipoib.group_for(dgid_, Ipoib::kSignature);
    state_ = State::kAddressResolved;
    post(CmEvent::kAddressResolved);
    return 0;
  }
  dgid_ = destination.is_any() ? own_.ip : destination.host;
  const auto on_found = [this, unattached](const std::optional<Neighbour>& found) {
    // Another attempt may lead to another port.
    if (!found && unattached) {
      source_ = *unattached;
      port_ = nullptr;
    }
    on_address(found ? std::optional(found->link) : std::nullopt);
  };
  port_->resolve(own_, dgid_, timeout, lifeline_.guard(on_found), lifeline_.liveness());
  return 0;
}

void CmId::on_address(const std::optional<LinkAddress>& link) {
  state_ = link ? State::kAddressResolved : State::kBound;
  if (!link) return post(CmEvent::kAddressError, -ETIMEDOUT);
  if (port_->local.is_infiniband()) {
    dgid_ = link->part<Gid>(kLinkGid);
  } else {
    dmac_ = mac_of(*link);
  }
  post(CmEvent::kAddressResolved);
}

PathRecord CmId::make_roce_path() const {
  using namespace path_record;
  PathRecord path;
  path.fill(kSgid, sgid_.bytes);
  path.fill(kDgid, dgid_.bytes);
  // Linux's hash of the two ports, from which the UDP source port follows.
  const uint32_t chosen_label = source_.flow & kFlowLabel.max();
  path.set(kFlowLabel, chosen_label != 0 ? chosen_label : source_.port() * 31U + destination_.port());
  path.set(kHopLimit, kIpHopLimit);
  path.set(kTrafficClass, type_of_service_);
  path.set(kReversible, true);
  path.set(kPkey, kDefaultPkey);
  for (const Selected part : {kMtu, kRate, kLife}) path.set(part.selector, sa::kExactly);
  path.set(kMtu.value, port_->local.roce_mtu());
  path.set(kLife.value, ack_timeout_.value_or(0) != 0 ? *ack_timeout_ - 1 : kRocePacketLife);
  return path;
}

int CmId::resolve_route(Duration timeout) {
  if (state_ != State::kAddressResolved || timeout == Duration{}) return EINVAL;
  if (!port_->local.is_infiniband()) return use_path(make_roce_path());

  using namespace path_record;
  SaQuery query;
  query.set(kServiceHigh, service_of(destination_) >> 32);
  query.set(kServiceLow, service_of(destination_));
  query.set(kDgid, dgid_);
  query.set(kSgid, sgid_);
  query.set(kPkey, pkey_);
  query.set(kReversible, true);
  query.set(kCount, 1);
  if (source_.family == AF_INET) {
    query.set(kQosClass, type_of_service_);
  } else {
    query.set(kTrafficClass, source_.flow >> kFlowLabel.width);
  }
  state_ = State::kResolvingRoute;
  path_query_ = port_->administrator.find_path(query, timeout, [this](int error, const Record& record) {
    state_ = State::kAddressResolved;
    if (error == 0) error = use_path(record.part<PathRecord>({0, kSize * 8}));
    if (error != 0) post(CmEvent::kRouteError, -error);
  });
  return 0;
}

int CmId::set_path(const PathRecord& path) {
  return state_ == State::kAddressResolved ? use_path(path) : EINVAL;
}

int CmId::use_path(const PathRecord& path) {
  const LocalPort& local = port_->local;
  auto address = local.address_of(path);
  const auto pkey_index = local.pkey_index(path.get<uint16_t>(path_record::kPkey));
  if (!address || !pkey_index) return EINVAL;
  if (!local.is_infiniband()) {
    const IpAddress* own = local.find(own_.ip, own_.vlan);
    if (!own) return ENODEV;
    address->sgid_index = own->gid_index;
    std::ranges::copy(dmac_, std::begin(address->dmac));
  }
  route_ = {path, {*address, Qpn::kGsi, *pkey_index}};
  state_ = State::kRouteResolved;
  post(CmEvent::kRouteResolved);
  return 0;
}

int CmId::set_option(uint32_t name, std::span<const uint8_t> value) {
  if (name > RDMA_OPTION_ID_ACK_TIMEOUT) return ENOSYS;
  const bool is_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
  if (value.size() != (is_byte ? sizeof(uint8_t) : sizeof(int))) return EINVAL;
  const bool is_on = std::ranges::any_of(value, [](uint8_t byte) { return byte != 0; });
  if (name == RDMA_OPTION_ID_TOS) {
    type_of_service_ = value[0];
  } else if (name == RDMA_OPTION_ID_ACK_TIMEOUT) {
    if (qp_type_ != HICAIN_QPT_RC) return EINVAL;
    ack_timeout_ = value[0];
  } else if (name == RDMA_OPTION_ID_REUSEADDR) {
    if (is_on ? is_listening() : state_ != State::kIdle) return EINVAL;
    shares_port_ = is_on;
  } else {
    if (state_ > State::kBound) return EINVAL;
    one_family_ = is_on;
  }
  return 0;
}

void CmId::remove() {
  lifeline_.revoke();
  path_query_.reset();
  connection_.reset();
  for (auto& [number, group] : groups) group.membership.reset();
  if (claimed_service_) cm_.release(*std::exchange(claimed_service_, std::nullopt), *this);
  port_ = nullptr;
  state_ = State::kRemoved;
  post(CmEvent::kDeviceRemoval);
}

}  // namespace hicain::host::services
