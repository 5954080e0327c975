// An InfiniBand port's addresses, which are those that its subnet manager has given it.
#include <algorithm>

#include "nic/port.h"

namespace hicain::nic {
namespace {

using wire::Lid;

static_assert(subnet::kGuids == HICAIN_IB_GID_TABLE_SIZE && subnet::kPkeys == HICAIN_IB_PKEY_TABLE_SIZE);

bool is_global(const hicain_address& address) {
  return (address.flags & HICAIN_ADDRESS_GRH) != 0;
}

}  // namespace

bool Port::has_source_gid(const hicain_address& address) const {
  return !is_global(address) ||
         (address.sgid_index < subnet::kGuids && settings_.guids[address.sgid_index] != 0);
}

Path Port::make_infiniband_path(const hicain_address& address, std::optional<uint8_t> vl, bool looped) const {
  Path path{
      .dlid = Lid{address.dlid}, .outlet = loop_outlet(), .multicast = wire::is_multicast(Lid{address.dlid})};
  const uint16_t path_bits = address.src_path_bits & path_mask();
  wire::IbRoute route{
      .dlid = path.dlid,
      .slid = Lid{static_cast<uint16_t>((wire::number(settings_.lid) & ~path_mask()) | path_bits)},
      .sl = static_cast<uint8_t>(address.sl & 15),
      .vl = vl.value_or(0)};
  // A directed route needs no LID at either end.
  if (path.dlid == Lid::kPermissive) route.slid = Lid::kPermissive;

  if (vl && has_source_gid(address)) {
    path.kind = vl == wire::kManagementVl ? Path::kSubnetManagement : Path::kInfiniBand;
    if (!looped) path.outlet = first_outlet_ + subnet::lane_of(*vl);
  }
  if (path.kind == Path::kInfiniBand && is_global(address)) {
    path.sgid = settings_.gid(address.sgid_index);
    path.dgid = wire::Gid::from(std::data(address.dgid));
    route.grh = {path.sgid, path.dgid, address.traffic_class, address.hop_limit, address.flow_label};
  }
  path.envelope = wire::Envelope(route);
  return path;
}

Path Port::make_infiniband_path(const hicain_address& address) const {
  return make_infiniband_path(address, settings_.vl_for(address.sl), settings_.owns(Lid{address.dlid}));
}

Path Port::resolve_mad(const hicain_address& address, wire::Qpn source, const wire::Mad& mad) const {
  const auto vl = source == wire::Qpn::kSmi ? wire::kManagementVl : settings_.vl_for(address.sl);
  return make_infiniband_path(address, vl, !settings_.sends_to_cable(Lid{address.dlid}, mad));
}

bool Port::owns_infiniband(const wire::Packet& packet) const {
  const wire::Lrh& lrh = *packet.lrh;
  if (lrh.vl == wire::kManagementVl) {
    return !packet.has_grh() && (lrh.dlid == Lid::kPermissive || settings_.owns(lrh.dlid));
  }
  if (!wire::is_unicast(lrh.slid)) return false;
  if (wire::is_multicast(lrh.dlid)) return packet.dgid.is_multicast();
  if (!settings_.owns(lrh.dlid)) return false;
  if (!packet.has_grh()) return true;
  // A port answers to the default prefix as well as to its subnet's.
  const uint64_t prefix = packet.dgid.prefix();
  return (prefix == settings_.gid_prefix || prefix == wire::kDefaultGidPrefix) && packet.dgid.guid() != 0 &&
         std::ranges::find(settings_.guids, packet.dgid.guid()) != settings_.guids.end();
}

}  // namespace hicain::nic
