// Keeps the adapter's port in step with the link and the interface, as a driver and the RDMA core would.
#include "host/port.h"

#include <algorithm>

#include "host/device.h"
#include "host/names.h"
#include "host/node.h"

namespace hicain::host {
namespace {

constexpr size_t kOutboxFrames = 256;
// The most that RoCEv2 adds to a payload: GRH, UDP, BTH, XRCETH, AtomicETH and ICRC.
constexpr unsigned kRoceOverhead = 40 + 8 + 12 + 4 + 28 + 4;

// The modified EUI-64 of RFC 4291.
wire::Gid link_local_of(const wire::Mac& mac) {
  return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff, 0xfe, mac[3],
           mac[4], mac[5]}};
}

bool same_gid(const Address& one, const Address& other) {
  return one.ip == other.ip && one.vlan == other.vlan && one.interface == other.interface;
}

}  // namespace

Port::Port(Device& device, unsigned number, unsigned index, const PortSettings& settings)
    : device_(device),
      number_(number),
      index_(index),
      cable_(*settings.cable),
      mac_(settings.mac),
      gids_(kEthernetGids) {}

nic::Port& Port::rdma() const {
  return *device_.adapter().find_port(number_);
}

void Port::start() {
  adopt(addresses_);
  follow_state();
}

std::string Port::interface() const {
  return interface_name(index_, infiniband_);
}

unsigned Port::interface_index() const {
  return host::interface_index(index_, infiniband_);
}

bool Port::is_active() const {
  return infiniband_ ? rdma().settings().sends_data() : up_ && mtu_ != 0;
}

uint8_t Port::roce_mtu_code() const {
  auto code = static_cast<uint8_t>(wire::Mtu::k4096);
  while (code > 1 && mtu_ != 0 && wire::bytes_of(static_cast<wire::Mtu>(code)) + kRoceOverhead > mtu_) --code;
  return code;
}

void Port::set_link(bool up, bool infiniband, const LinkTerms& terms, Time now) {
  rate_ = terms.line.rate;
  device_.adapter().set_terms(rdma(), terms);
  if (up == up_ && infiniband == infiniband_) return;
  if (up_) ++counters_.link_down_events;
  if (up_ && !infiniband_) ++rdma().standard_counters().link_downed;  // The agent counts InfiniBand's.
  const bool new_layer = std::exchange(infiniband_, infiniband) != infiniband;
  up_ = up;
  outbox_.clear();
  device_.adapter().set_link(rdma(), up, infiniband, now);
  if (new_layer) {
    adopt(addresses_);
    device_.fail_contexts();
  }
  follow_state();
  device_.node().tell_extensions([this](Extension& extension) { extension.on_link(*this); });
}

void Port::set_mtu(unsigned mtu) {
  mtu_ = mtu;
  follow_state();
}

void Port::follow_state() {
  rdma().set_roce_mtu(mtu_ == 0 ? std::nullopt : std::optional(static_cast<wire::Mtu>(roce_mtu_code())));
  const bool active = !infiniband_ && is_active();
  if (std::exchange(reported_active_, active) == active) return;
  device_.post(active ? HICAIN_EVENT_PORT_ACTIVE : HICAIN_EVENT_PORT_ERR, number_);
}

void Port::set_addresses(std::vector<Address> addresses) {
  has_usual_address_ = false;
  if (addresses != addresses_) adopt(std::move(addresses));
}

void Port::adopt(std::vector<Address> addresses) {
  Node& node = device_.node();
  if (has_usual_address_) {
    addresses = {{.ip = wire::Gid::from_ipv4(usual_address(node.number(), index_).data()),
                  .prefix_length = node.prefix_length(),
                  .interface = interface(),
                  .interface_index = interface_index()}};
  }
  addresses_ = std::move(addresses);
  update_gids();
  node.tell_extensions([this](Extension& extension) { extension.on_addresses(*this); });
}

// Addresses that find the table full get no GID, as in Linux.
void Port::update_gids() {
  std::vector<Address> wanted;
  if (!infiniband_) {
    wanted = addresses_;
    wanted.insert(wanted.begin(), {link_local_of(mac_), 64, std::nullopt, interface(), interface_index()});
  }
  const auto before = gids_;
  for (size_t index = 0; index < gids_.size(); ++index) {
    const auto& entry = gids_[index];
    if (entry && std::ranges::none_of(wanted, [&](const Address& kept) { return same_gid(kept, *entry); })) {
      set_gid(index, std::nullopt);
    }
  }
  for (const Address& address : wanted) {
    auto slot =
        std::ranges::find_if(gids_, [&](const auto& entry) { return entry && same_gid(*entry, address); });
    if (slot == gids_.end()) slot = std::ranges::find_if(gids_, [](const auto& entry) { return !entry; });
    if (slot != gids_.end()) set_gid(slot - gids_.begin(), address);
  }
  if (gids_ != before) device_.post(HICAIN_EVENT_GID_CHANGE, number_);
}

void Port::set_gid(size_t index, const std::optional<Address>& address) {
  gids_[index] = address;
  hicain_cmd_gid entry{.vlan_id = HICAIN_NO_VLAN};
  if (address) {
    std::ranges::copy(address->ip.bytes, std::begin(entry.gid));
    std::ranges::copy(mac_, std::begin(entry.mac));
    entry.vlan_id = address->vlan.value_or(HICAIN_NO_VLAN);
  }
  rdma().set_gid(index, entry);
}

bool Port::send_frame(std::span<const uint8_t> frame) {
  if (!up_ || infiniband_ || frame.size() < wire::kEthernetHeaderSize || frame.size() > kMaxFrameSize) {
    ++counters_.tx_drops;
    return true;
  }
  if (outbox_.size() >= kOutboxFrames) return false;
  outbox_.emplace_back(frame.begin(), frame.end()).resize(std::max(frame.size(), wire::kMinFrameSize));
  device_.adapter().wake_network(rdma());
  device_.node().wake();
  return true;
}

nic::Transmitted Port::transmit(nic::Port& port) {
  if (outbox_.empty()) return nic::Transmitted::kNothing;
  const std::vector<uint8_t>& frame = outbox_.front();
  const auto room = port.reserve_frame(frame, frame.size());
  if (room.empty()) return nic::Transmitted::kNoRoom;
  std::ranges::copy(frame, room.begin());
  port.commit_frame();
  ++counters_.tx_packets;
  counters_.tx_bytes += frame.size();
  outbox_.pop_front();
  return nic::Transmitted::kFrame;
}

bool Port::deliver(const wire::EthernetHeader& header, Frame frame) {
  if (mtu_ == 0) {
    ++counters_.rx_filtered;
    return true;
  }
  ++counters_.rx_packets;
  counters_.rx_bytes += frame.bytes.size();
  device_.node().tell_extensions([&](Extension& extension) { extension.on_frame(*this, header, frame); });
  return true;
}

}  // namespace hicain::host
