#include "subnet/neighbour.h"

#include <algorithm>
#include <bit>

namespace hicain::subnet {

using namespace wire;

Attribute addressed(Attribute info, Lid lid, uint8_t lmc) {
  using namespace port_info;
  info.set(kMkey, 0);
  info.set(kMkeyProtection, 0);
  info.set(kGidPrefix, kDefaultGidPrefix);
  info.set(kLid, lid);
  info.set(kLmc, lmc);
  info.set(kSmLid, kManagerLid);
  info.set(kSmSl, 0);
  info.set(kSubnetTimeout, subnet::kResponseTime);
  return info;
}

Attribute with_link_defaults(Attribute info, PortState state) {
  using namespace port_info;
  info.set(kState, state);
  info.set(kPhysicalState, 0);
  info.set(kNeighborMtu, info.get(kMtuCap));
  info.set(kOperationalVls, std::min<uint64_t>(info.get(kVlCap), std::bit_width(kDataVls)));
  return info;
}

bool Neighbour::is_switch() const {
  return port_.node_info.get<NodeType>(node_info::kType) == NodeType::kSwitch;
}

void Neighbour::configure(Lid lid, uint8_t lmc, const Attribute& pkeys) {
  port_.lid = lid;
  port_.lmc = lmc;
  port_.pkeys = pkeys;
  go_to(Step::kPartitions);
}

void Neighbour::refresh() {
  stale_ = step_ != Step::kDone;
  if (step_ == Step::kDone) go_to(Step::kDescription);
}

std::optional<Mad> Neighbour::take_request(Time now, uint32_t& transactions) {
  if (now < deadline()) return std::nullopt;
  if (attempts_ == 0) transaction_ = ++transactions;
  due_ = now + kFirstTimeout * (1U << std::min(attempts_, kDoublings));
  ++attempts_;

  Mad message = request();
  message.set(mad::kTransaction, transaction_);
  message.set(smp::kHopCount, 1);
  message.set(smp::kHopPointer, 1);
  message.set(smp::kInitialPath[1], port_.at.port);
  message.set(smp::kDrSlid, Lid::kPermissive);
  message.set(smp::kDrDlid, Lid::kPermissive);
  return message;
}

Mad Neighbour::request() const {
  const auto get = [](uint16_t id) { return Mad::request(MadClass::kDirectedRoute, Method::kGet, id); };
  const auto set = [](uint16_t id, const Attribute& value) {
    Mad message = Mad::request(MadClass::kDirectedRoute, Method::kSet, id);
    message.fill(mad::kData, value.bytes);
    return message;
  };
  const Attribute info = addressed(port_.port_info, port_.lid, port_.lmc);
  Attribute value;
  switch (step_) {
    case Step::kNodeInfo: return get(node_info::kId);
    case Step::kDescription: return get(node_description::kId);
    case Step::kPartitions: return set(pkey_table::kId, port_.pkeys);
    case Step::kSlToVl: value.set(sl_to_vl::kTable, SlToVl().table); return set(sl_to_vl::kId, value);
    case Step::kAddress:
      value = with_link_defaults(
          info, info.get<PortState>(port_info::kState) == PortState::kInit ? PortState::kArmed : PortState{});
      // Whatever groups it was in, this manager has never heard of it.
      value.set(port_info::kClientReregister, true);
      return set(port_info::kId, value);
    case Step::kActivate: return set(port_info::kId, with_link_defaults(info, PortState::kActive));
    default: return get(port_info::kId);
  }
}

bool Neighbour::on_response(const Mad& response) {
  if (!is_asking() || attempts_ == 0 || response.get(mad::kTransaction) != transaction_) return false;
  if (response.status() != MadStatus::kOk) {
    go_to(Step::kRefused);
    return true;
  }
  if (step_ == Step::kNodeInfo) port_.node_info = response.data();
  if (step_ == Step::kDescription) port_.description = response.data();
  if (step_ == Step::kPortInfo || step_ >= Step::kAddress) {
    port_.port_info = response.data();
    port_.port_info.set(port_info::kClientReregister, false);
  }
  go_to(next_step());
  if (step_ == Step::kDone) {
    configured_ = true;
    if (stale_) refresh();
  }
  return true;
}

Neighbour::Step Neighbour::next_step() const {
  if (is_switch()) return Step::kKnown;
  if (step_ == Step::kPortInfo && configured_) return Step::kDone;
  if (step_ == Step::kAddress && port_.port_info.get<PortState>(port_info::kState) == PortState::kActive)
    return Step::kDone;
  return static_cast<Step>(static_cast<uint8_t>(step_) + 1);
}

void Neighbour::go_to(Step step) {
  step_ = step;
  attempts_ = 0;
  due_ = Time();
}

}  // namespace hicain::subnet
