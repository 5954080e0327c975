// An identifier's multicast groups. The application attaches its queue pair itself.
#include "host/services/event_channel.h"

namespace hicain::host::services {

using namespace wire;

namespace {

// Sets the groups of the UDP port space apart from IPoIB's.
constexpr uint8_t kDatagramSignature = 0x01;

// An MGID that the administrator made up, given back as an IPv6 address.
bool is_assigned_group(const Gid& gid) {
  return (gid.prefix() >> 32 & 0xfff0'ffff) == 0xff10'a01b;
}

}  // namespace

int CmId::join(uint32_t group, uint64_t group_cookie, const SocketAddress& address, bool send_only) {
  if ((state_ != State::kBound && state_ != State::kAddressResolved) || qp_type_ != HICAIN_QPT_UD)
    return EINVAL;
  if (const int error = choose_qkey()) return error;
  const LocalPort& local = port_->local;
  if (!local.is_infiniband()) {
    const IpAddress* own = local.find(own_.ip, own_.vlan);
    if (!own) return ENODEV;
    if (!address.host.is_multicast() || address.host.is_ipv4() != own->ip.is_ipv4()) return EINVAL;
    // Switches flood multicast, so there is nobody to tell.
    hicain_address to{.port = local.number(),
                      .flags = HICAIN_ADDRESS_GRH,
                      .sgid_index = own->gid_index,
                      .hop_limit = kIpHopLimit,
                      .traffic_class = type_of_service_};
    std::ranges::copy(address.host.bytes, std::begin(to.dgid));
    groups[group].cookie = group_cookie;
    post_group(group, 0, to);
    return 0;
  }

  using namespace member_record;
  const auto& broadcast = port_->ipoib.broadcast_group();
  if (!broadcast) return EADDRNOTAVAIL;
  Gid mgid = address.is_any() ? Gid() : address.host;
  if (!address.is_any() && address.family != AF_IB && !is_assigned_group(mgid)) {
    mgid = port_->ipoib.group_for(mgid, port_space_ == RDMA_PS_UDP ? kDatagramSignature : Ipoib::kSignature);
  }
  SaQuery query;
  query.set(kMgid, mgid);
  query.set(kQkey, qkey_);
  query.set(kPkey, pkey_);
  query.set(kJoinState, send_only ? kSendOnlyFull : kFull);
  // A group that this creates takes after the broadcast group.
  for (const Field field : {kSl, kFlowLabel, kTrafficClass}) query.set(field, broadcast->get(field));
  if (port_space_ == RDMA_PS_IPOIB) {
    for (const Field field : {kRate.selector, kRate.value, kMtu.selector, kMtu.value, kHopLimit}) {
      query.set(field, broadcast->get(field));
    }
  }
  groups[group].cookie = group_cookie;
  groups[group].membership.emplace(port_->administrator, std::move(query),
                                   [this, group](int error, const Record& record) {
                                     post_group(group, error, address_of_group(port_->local, record));
                                   });
  return 0;
}

void CmId::post_group(uint32_t group, int error, const hicain_address& address) {
  rdma_ucm_event_resp event = blank_event();
  event.uid = groups.at(group).cookie;
  event.id = group;
  event.event = static_cast<uint32_t>(error == 0 ? CmEvent::kMulticastJoin : CmEvent::kMulticastError);
  event.status = -error;
  if (error == 0)
    event.param.ud = {.qp_num = wire::number(Qpn::kMulticast), .qkey = qkey_, .ah_attr = to_user(address)};
  channel->post({.owner = this, .group = group, .event = event});
}

}  // namespace hicain::host::services
