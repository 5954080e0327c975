#include "nic/port.h"

#include <algorithm>
#include <tuple>

#include "base/queue_cable.h"

namespace hicain::nic {
namespace {

constexpr size_t kLoopBytes = size_t{256} << 10;
constexpr Lane kLoopLane = 0;

// RoCEv2 takes its UDP source port from the dynamic range.
uint16_t source_port(uint32_t flow) {
  return 0xc000 | ((flow ^ flow >> 14) & 0x3fff);
}

// The mappings of RFC 1112 and RFC 2464.
wire::Mac multicast_mac(const wire::Gid& group) {
  const auto& bytes = group.bytes;
  if (group.is_ipv4())
    return {0x01, 0x00, 0x5e, static_cast<uint8_t>(bytes[13] & 0x7f), bytes[14], bytes[15]};
  return {0x33, 0x33, bytes[12], bytes[13], bytes[14], bytes[15]};
}

}  // namespace

Port::Port(Cable& cable, Memory& memory, Counters& counters)
    : cable_(cable), memory_(memory), counters_(counters), nowhere_(kMaxFrameSize) {
  std::tie(loop_entry_, loop_exit_) = make_queue_cable(kLoopBytes);
}

hicain_status Port::set_gid(uint32_t index, const hicain_cmd_gid& entry) {
  if (index >= HICAIN_GID_TABLE_SIZE) return HICAIN_INVALID;
  const auto gid = wire::Gid::from(entry.gid);
  if (gid == wire::Gid{}) {
    gids_.erase(index);
    return HICAIN_OK;
  }
  GidEntry& slot = gids_[index] = {.gid = gid, .mac = std::to_array(entry.mac)};
  if (entry.vlan_id <= wire::kVlanIdMask) slot.vlan_id = entry.vlan_id;
  return HICAIN_OK;
}

hicain_status Port::attach(const wire::Gid& group, wire::Qpn qpn) {
  if (!group.is_multicast()) return HICAIN_INVALID;
  if (!groups_.contains(group) && groups_.size() == HICAIN_MAX_MCAST_GROUPS) return HICAIN_NO_RESOURCES;
  auto& attached = groups_[group];
  if (std::ranges::find(attached, qpn) != attached.end()) return HICAIN_OK;
  if (attached.size() == HICAIN_MAX_MCAST_QPS) return HICAIN_NO_RESOURCES;
  attached.push_back(qpn);
  return HICAIN_OK;
}

hicain_status Port::detach(const wire::Gid& group, wire::Qpn qpn) {
  const auto found = groups_.find(group);
  if (found == groups_.end() || std::erase(found->second, qpn) == 0) return HICAIN_INVALID;
  if (found->second.empty()) groups_.erase(found);
  return HICAIN_OK;
}

void Port::detach_from_all(wire::Qpn qpn) {
  for (auto group = groups_.begin(); group != groups_.end();) {
    std::erase(group->second, qpn);
    group = group->second.empty() ? groups_.erase(group) : std::next(group);
  }
}

void Port::forget_addresses() {
  gids_.clear();
  groups_.clear();
}

std::optional<Path> Port::resolve(const hicain_address& address, uint32_t flow) const {
  const auto found = gids_.find(address.sgid_index);
  if (found == gids_.end() || (address.flags & HICAIN_ADDRESS_GRH) == 0) return std::nullopt;
  const GidEntry& source = found->second;
  const auto dgid = wire::Gid::from(address.dgid);
  if (dgid.is_ipv4() != source.gid.is_ipv4()) return std::nullopt;

  wire::Route route{
      .dmac = dgid.is_multicast() ? multicast_mac(dgid) : std::to_array(address.dmac),
      .smac = source.mac,
      .sgid = source.gid,
      .dgid = dgid,
      .traffic_class = address.traffic_class,
      .hop_limit = address.hop_limit,
      .flow_label = address.flow_label,
      .source_port = source_port(address.flow_label != 0 ? address.flow_label : flow),
  };
  if (source.vlan_id) route.tci = *source.vlan_id | (address.sl & 7) << wire::kVlanPriorityShift;

  const auto local = std::ranges::find_if(gids_, [&](const auto& entry) {
    return entry.second.gid == dgid && entry.second.vlan_id == source.vlan_id;
  });
  if (local != gids_.end()) route.dmac = local->second.mac;
  const Outlet priority = address.traffic_class >> 5;
  return Path{.envelope = wire::Envelope(route),
              .sgid = route.sgid,
              .dgid = dgid,
              .outlet = local != gids_.end() ? kLoopOutlet : priority,
              .multicast = dgid.is_multicast()};
}

bool Port::owns(const wire::Packet& packet) const {
  const bool to_group = packet.dgid.is_multicast();
  if (to_group && !groups_.contains(packet.dgid)) return false;
  return std::ranges::any_of(gids_, [&](const auto& slot) {
    const GidEntry& entry = slot.second;
    return entry.vlan_id.value_or(0) == packet.ethernet.vlan_id() &&
           (to_group || (entry.gid == packet.dgid && entry.mac == packet.ethernet.dst));
  });
}

std::span<const wire::Qpn> Port::members(const wire::Gid& group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? std::span<const wire::Qpn>() : found->second;
}

std::span<uint8_t> Port::reserve(Outlet outlet, size_t size) {
  if (outlet == kLoopOutlet) return loop_entry_->reserve(kLoopLane, size);
  const auto room = cable_.reserve(outlet, size);
  return !room.empty() || cable_.up() ? room : std::span(nowhere_).first(size);
}

void Port::commit(const Path& path, Outlet outlet, std::span<const uint8_t> frame) {
  if (frame.data() == nowhere_.data()) {
    ++counters_.tx_rdma_discards;
    return;
  }
  if (outlet == kLoopOutlet) {
    loop_entry_->commit(Crc::kDeferred);
    return;
  }
  cable_.commit(Crc::kDeferred);
  ++counters_.tx_rdma_packets;
  counters_.tx_rdma_bytes += frame.size();
  if (path.multicast) ++counters_.tx_rdma_multicast_packets;
}

void Port::flush() {
  cable_.flush();
  loop_entry_->flush();
  loop_exit_->flush();
}

}  // namespace hicain::nic
