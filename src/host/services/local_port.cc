#include "host/services/local_port.h"

#include <algorithm>

#include "nic/adapter.h"
#include "wire/admin_records.h"

namespace hicain::host::services {

using namespace wire;

bool IpAddress::covers(const Gid& other) const {
  if (ip.is_ipv4() != other.is_ipv4()) return false;
  const unsigned bits = std::min(128U, prefix_length + (ip.is_ipv4() ? 96U : 0U));
  const unsigned whole = bits / 8;
  return std::equal(ip.bytes.begin(), ip.bytes.begin() + whole, other.bytes.begin()) &&
         (bits % 8 == 0 || (ip.bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0);
}

uint8_t LocalPort::number() const {
  return port.number();
}

bool LocalPort::is_infiniband() const {
  return port.is_infiniband();
}

const subnet::Port& LocalPort::settings() const {
  return port.settings();
}

Mtu LocalPort::roce_mtu() const {
  return port.roce_mtu().value_or(Mtu::k256);
}

bool LocalPort::can_send_to(const hicain_address& address) const {
  return port.resolve(address, 0).has_value();
}

void LocalPort::announce(uint32_t capability, bool present) const {
  adapter.management().change_capabilities(
      port, {.set = present ? capability : 0, .clear = present ? 0 : capability});
}

const IpAddress* LocalPort::find(const Gid& ip, std::optional<uint16_t> vlan) const {
  const auto found = std::ranges::find_if(
      addresses, [&](const IpAddress& own) { return own.ip == ip && own.vlan == vlan.value_or(own.vlan); });
  return found == addresses.end() ? nullptr : &*found;
}

const IpAddress* LocalPort::find_by_gid_index(uint8_t index) const {
  const auto found = std::ranges::find(addresses, index, &IpAddress::gid_index);
  return found == addresses.end() ? nullptr : &*found;
}

std::optional<uint8_t> LocalPort::gid_index(const Gid& gid) const {
  const auto& guids = settings().guids;
  const auto* found = std::ranges::find(guids, gid.guid());
  if (gid.guid() == 0 || found == guids.end()) return std::nullopt;
  return found - guids.begin();
}

std::optional<uint16_t> LocalPort::pkey_index(uint16_t pkey) const {
  if (partition_of(pkey) == 0) return std::nullopt;
  const auto& pkeys = settings().pkeys;
  const auto* found = std::ranges::find(pkeys, pkey | kFullMember);
  if (found == pkeys.end()) found = std::ranges::find(pkeys, partition_of(pkey));
  if (found == pkeys.end()) return std::nullopt;
  return found - pkeys.begin();
}

std::optional<Peer> LocalPort::sender_of(const Packet& packet) const {
  Peer peer{.address = {.port = number()}, .qpn = packet.transport.src_qp};
  hicain_address& address = peer.address;
  if (packet.has_grh()) {
    const auto header = packet.grh();
    const Grh grh = packet.is_ipv4() ? Grh{.traffic_class = header[kGrhSize - kIpv4HeaderSize + 1]}
                                     : parse_grh(header.data());
    std::ranges::copy(packet.sgid.bytes, std::begin(address.dgid));
    address.flags = HICAIN_ADDRESS_GRH;
    address.flow_label = grh.flow_label;
    address.traffic_class = grh.traffic_class;
    address.hop_limit = packet.lrh ? UINT8_MAX : kIpHopLimit;
  }
  if (packet.lrh) {
    address.dlid = wire::number(packet.lrh->slid);
    address.sl = packet.lrh->sl;
    if (is_unicast(packet.lrh->dlid))
      address.src_path_bits = wire::number(packet.lrh->dlid) & port.path_mask();
    address.sgid_index = gid_index(packet.dgid).value_or(0);
    peer.pkey_index = settings().pkey_index(packet.transport.pkey).value_or(0);
    return peer;
  }
  const IpAddress* own = find(packet.dgid, packet.ethernet.vlan_id());
  if (!own) return std::nullopt;
  // A mark of congestion belongs to the packet, and not to the path.
  address.traffic_class &= ~3;
  address.sgid_index = own->gid_index;
  address.sl = packet.ethernet.tci.value_or(0) >> kVlanPriorityShift;
  std::ranges::copy(packet.ethernet.src, std::begin(address.dmac));
  return peer;
}

std::optional<hicain_address> LocalPort::address_of(const PathRecord& path) const {
  using namespace path_record;
  hicain_address address{
      .port = number(), .sl = path.get<uint8_t>(kSl), .static_rate = path.get<uint8_t>(kRate.value)};
  if (is_infiniband()) {
    const auto index = gid_index(path.part<Gid>(kSgid));
    if (!index) return std::nullopt;
    address.dlid = path.get<uint16_t>(kDlid);
    address.src_path_bits = path.get(kSlid) & port.path_mask();
    if (path.get(kHopLimit) == 0) return address;
    address.sgid_index = *index;
  }
  std::ranges::copy(path.view(kDgid), std::begin(address.dgid));
  address.flags = HICAIN_ADDRESS_GRH;
  address.flow_label = path.get<uint32_t>(kFlowLabel);
  address.hop_limit = path.get<uint8_t>(kHopLimit);
  address.traffic_class = path.get<uint8_t>(kTrafficClass);
  return address;
}

}  // namespace hicain::host::services
