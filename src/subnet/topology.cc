#include "subnet/topology.h"

namespace hicain::subnet {

using namespace wire;

std::string EndPort::name() const {
  return {description.bytes.begin(), std::ranges::find(description.bytes, 0)};
}

uint16_t EndPort::membership(uint16_t pkey) const {
  for (size_t index = 0; index < kPkeys; ++index) {
    const auto entry = pkeys.get<uint16_t>(pkey_table::kPkey[index]);
    if (pkeys_match(entry, pkey | kFullMember)) return entry;
  }
  return 0;
}

Attribute ManagedSwitch::read(uint16_t attribute, uint32_t modifier) const {
  Mad request = Mad::request(MadClass::kSubnet, Method::kGet, attribute, modifier);
  control->agent().process(0, request, Origin::kTrusted, Time());
  return request.data();
}

void ManagedSwitch::write(uint16_t attribute, uint32_t modifier, const Attribute& value, Time now) const {
  Mad request = Mad::request(MadClass::kSubnet, Method::kSet, attribute, modifier);
  request.fill(mad::kData, value.bytes);
  control->agent().process(0, request, Origin::kTrusted, now);
}

// The manager goes by the GUID of the first switch, and has the lowest priority.
Attribute Topology::sm_info() const {
  Attribute info;
  info.set(sm_info::kGuid, switches.front().control->agent().identity().guid);
  info.set(sm_info::kActivity, activity);
  info.set(sm_info::kState, sm_info::kMaster);
  return info;
}

}  // namespace hicain::subnet
