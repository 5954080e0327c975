// Two InfiniBand nodes on one cable, with the test as their subnet manager.
#pragma once

#include <gtest/gtest.h>

#include "support/fabric.h"
#include "wire/subnet_attributes.h"

namespace hicain::test {

// Offers a MAD to a port's agents as the driver does, and returns what has become of it.
inline wire::Mad process(Node& node, wire::Mad mad, uint8_t port = 1,
                         hicain_mad_result expected = HICAIN_MAD_ANSWERED) {
  hicain_cmd_mad request{};
  std::ranges::copy(mad.bytes, std::begin(request.bytes));
  request = node.must(HICAIN_CMD_PROCESS_MAD, port, {.mad = request}).mad;
  EXPECT_EQ(request.result, expected);
  mad.bytes = std::to_array(request.bytes);
  return mad;
}

using Settings = std::vector<std::pair<wire::Field, uint64_t>>;

// A Set that changes these fields of an attribute.
inline wire::Mad change(Node& node, uint16_t attribute, const Settings& settings, uint8_t port = 1,
                        wire::MadClass of_class = wire::MadClass::kSubnet) {
  auto data =
      process(node, wire::Mad::request(wire::MadClass::kSubnet, wire::Method::kGet, attribute), port).data();
  if (attribute == wire::port_info::kId) {
    data.set(wire::port_info::kState, 0);
    data.set(wire::port_info::kPhysicalState, 0);
  }
  for (const auto& [field, value] : settings) data.set(field, value);
  auto mad = wire::Mad::request(of_class, wire::Method::kSet, attribute);
  mad.fill(wire::mad::kData, data.bytes);
  return mad;
}

inline void set(Node& node, uint16_t attribute, const Settings& settings, uint8_t port = 1) {
  EXPECT_EQ(process(node, change(node, attribute, settings, port), port).status(), wire::MadStatus::kOk);
  node.fabric.settle();
}

inline void set_state(Node& node, wire::PortState state, uint8_t port = 1) {
  set(node, wire::port_info::kId, {{wire::port_info::kState, static_cast<uint8_t>(state)}}, port);
}

inline void activate(Node& node, uint16_t lid, uint8_t port = 1) {
  node.device.set_infiniband(port, true);
  node.fabric.settle();
  set(node, wire::port_info::kId, {{wire::port_info::kLid, lid}}, port);
  set_state(node, wire::PortState::kArmed, port);
  set_state(node, wire::PortState::kActive, port);
  node.take_events();
}

inline hicain_cmd_port query_port(Node& node, uint8_t port = 1) {
  return node.must(HICAIN_CMD_QUERY_PORT, port).port;
}

inline hicain_address to_lid(uint16_t lid, uint8_t sl = 0, uint8_t port = 1) {
  return {.dlid = lid, .port = port, .sl = sl};
}

inline wire::Gid link_local_gid(const Node& node) {
  return wire::Gid::from(wire::kDefaultGidPrefix, pci::identity_of_node(node.number).guid);
}

inline hicain_address with_grh(hicain_address address, const wire::Gid& dgid) {
  address.flags = HICAIN_ADDRESS_GRH;
  std::ranges::copy(dgid.bytes, std::begin(address.dgid));
  return address;
}

struct Subnet : Pair {
  static constexpr uint16_t kLidA = 4;
  static constexpr uint16_t kLidB = 8;

  Subnet() {
    activate(a, kLidA);
    activate(b, kLidB);
  }

  Region ma = a.make_region(Connection::kSize);
  Region mb = b.make_region(Connection::kSize);
};

}  // namespace hicain::test
