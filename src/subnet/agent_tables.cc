// The subnet management attributes other than PortInfo.
#include "hicain/device.h"
#include "subnet/agent.h"

namespace hicain::subnet {

using namespace wire;

namespace {

constexpr uint16_t kSwitchDevice = 0xca20;
constexpr size_t kPortsInMask = 16;

}  // namespace

MadStatus Agent::answer(uint16_t attribute, Request& request) {
  switch (attribute) {
    case node_description::kId:
      if (request.is_set) return MadStatus::kUnsupportedAttribute;
      std::ranges::copy(identity_.description.substr(0, request.data.bytes.size()),
                        request.data.bytes.begin());
      return MadStatus::kOk;
    case node_info::kId: return answer_node_info(request);
    case guid_info::kId: return answer_guids(request);
    case port_info::kId: return answer_port_info(request);
    case pkey_table::kId: return answer_pkeys(request);
    case sl_to_vl::kId: return answer_sl_to_vl(request);
    case vl_arbitration::kId: return answer_arbitration(request);
  }
  if (!is_switch()) return MadStatus::kUnsupportedAttribute;
  switch (attribute) {
    case switch_info::kId: return answer_switch_info(request);
    case linear_table::kId: return answer_linear_table(request);
    case multicast_table::kId: return answer_multicast_table(request);
  }
  return MadStatus::kUnsupportedAttribute;
}

MadStatus Agent::answer_node_info(Request& request) const {
  using namespace node_info;
  if (request.is_set) return MadStatus::kUnsupportedAttribute;
  Attribute& info = request.data;
  info.set(kBaseVersion, 1);
  info.set(kClassVersion, 1);
  info.set(kType, identity_.type);
  info.set(kPorts, identity_.ports);
  info.set(kSystemGuid, identity_.guid);
  info.set(kNodeGuid, identity_.guid);
  info.set(kPortGuid, ports_[end_port(request.arrival)].guids[0]);
  info.set(kPartitionCap, kPkeys);
  info.set(kDevice, is_switch() ? kSwitchDevice : uint16_t{HICAIN_PCI_DEVICE});
  info.set(kRevision, HICAIN_PCI_REVISION);
  info.set(kLocalPort, request.arrival);
  info.set(kVendor, HICAIN_PCI_VENDOR);
  return MadStatus::kOk;
}

MadStatus Agent::answer_guids(Request& request) {
  if (request.modifier != 0) return MadStatus::kInvalidValue;
  const PortNumber number = end_port(request.arrival);
  auto& guids = ports_[number].guids;
  const auto before = guids;
  for (size_t index = 0; index < kGuids; ++index) {
    if (request.is_set && index != 0) guids[index] = request.data.get(guid_info::kGuid[index]);
    request.data.set(guid_info::kGuid[index], guids[index]);
  }
  if (guids != before) extras_[number].changes |= kGidsChanged;
  return MadStatus::kOk;
}

MadStatus Agent::answer_pkeys(Request& request) {
  const unsigned number = is_switch() ? request.modifier >> 16 : request.arrival;
  if (number > identity_.ports || (request.modifier & 0xffff) != 0) return MadStatus::kInvalidValue;
  auto& pkeys = ports_[number].pkeys;
  const auto before = pkeys;
  for (size_t index = 0; index < kPkeys; ++index) {
    if (request.is_set) pkeys[index] = request.data.get(pkey_table::kPkey[index]);
    request.data.set(pkey_table::kPkey[index], pkeys[index]);
  }
  if (pkeys != before) extras_[number].changes |= kPkeysChanged;
  return MadStatus::kOk;
}

MadStatus Agent::answer_sl_to_vl(Request& request) {
  const SlToVl wanted{request.data.get(sl_to_vl::kTable)};
  if (is_switch()) {
    const unsigned in = request.modifier >> 8;
    const unsigned out = request.modifier & 0xff;
    if (in > identity_.ports || out > identity_.ports) return MadStatus::kInvalidValue;
    if (request.is_set) tables_.set_vls(in, out, wanted);
    request.data.set(sl_to_vl::kTable, tables_.vls(in, out).table);
    return MadStatus::kOk;
  }
  SlToVl& present = ports_[request.arrival].sl_to_vl;
  if (request.is_set && std::exchange(present, wanted).table != wanted.table) {
    extras_[request.arrival].changes |= kVlsChanged;
  }
  request.data.set(sl_to_vl::kTable, present.table);
  return MadStatus::kOk;
}

MadStatus Agent::answer_arbitration(Request& request) {
  const unsigned number = is_switch() ? request.modifier & 0xffff : request.arrival;
  const uint32_t block = request.modifier >> 16;
  if (number > identity_.ports ||
      (block != vl_arbitration::kLowBlock && block != vl_arbitration::kHighBlock)) {
    return MadStatus::kInvalidValue;
  }
  Attribute& table = extras_[number].arbitration[block == vl_arbitration::kLowBlock ? 0 : 1];
  if (request.is_set) table.fill({0, kDataVls * vl_arbitration::kEntry.width}, request.data.bytes);
  request.data = table;
  return MadStatus::kOk;
}

MadStatus Agent::answer_switch_info(Request& request) {
  using namespace switch_info;
  Attribute& info = request.data;
  const bool is_valid = info.get(kLinearTop) < kUnicastLids;
  if (request.is_set && is_valid) {
    tables_.linear_top = info.get(kLinearTop);
    life_time_ = info.get(kLifeTime);
    if (info.get<bool>(kPortStateChange)) port_state_changed_ = false;
  }
  info = {};
  info.set(kLinearCap, kUnicastLids);
  info.set(kMulticastCap, kMulticastLids);
  info.set(kLinearTop, tables_.linear_top);
  info.set(kLifeTime, life_time_);
  info.set(kPortStateChange, port_state_changed_);
  info.set(kPartitionCap, kPkeys);
  info.set(kInboundEnforcementCap, true);
  info.set(kOutboundEnforcementCap, true);
  return is_valid ? MadStatus::kOk : MadStatus::kInvalidValue;
}

MadStatus Agent::answer_linear_table(Request& request) {
  if (request.modifier >= kUnicastLids / linear_table::kBlockSize) return MadStatus::kInvalidValue;
  size_t lid = request.modifier * linear_table::kBlockSize;
  for (uint8_t& entry : request.data.bytes) {
    if (request.is_set) tables_.set_route(static_cast<Lid>(lid), entry);
    entry = lid < tables_.linear.size() ? tables_.linear[lid] : kNoPort;
    ++lid;
  }
  return MadStatus::kOk;
}

// A block holds the bits of 16 ports for each of 32 groups.
MadStatus Agent::answer_multicast_table(Request& request) {
  const size_t first_group = (request.modifier & 0x1ff) * multicast_table::kBlockSize;
  const size_t first_port = (request.modifier >> 28) * kPortsInMask;
  if (first_group >= kMulticastLids || first_port > identity_.ports) return MadStatus::kInvalidValue;
  for (size_t index = 0; index < multicast_table::kBlockSize; ++index) {
    const auto mlid = static_cast<Lid>(kUnicastLids + first_group + index);
    const Field mask = multicast_table::kPortMask[index];
    PortSet ports = tables_.members(mlid);
    if (request.is_set) {
      for (size_t bit = 0; bit < kPortsInMask && first_port + bit <= identity_.ports; ++bit) {
        ports[first_port + bit] = (request.data.get(mask) >> bit & 1) != 0;
      }
      tables_.set_members(mlid, ports);
    }
    request.data.set(mask, (ports >> first_port & PortSet(mask.max())).to_ulong());
  }
  return MadStatus::kOk;
}

}  // namespace hicain::subnet
