// An adapter's agent by itself.
#include "subnet/rig.h"

namespace hicain::subnet {
namespace {

using namespace port_info;

class AgentTest : public ::testing::Test {
 protected:
  AgentTest() { agent.set_link(1, true, now); }

  std::optional<Mad> process(Mad message, Origin origin = Origin::kCable, PortNumber number = 1) {
    message.set(smp::kMkey, mkey);
    if (agent.process(number, message, origin, now) != Verdict::kAnswered) return std::nullopt;
    return message;
  }
  std::optional<Mad> get(uint16_t attribute, uint32_t modifier = 0, PortNumber number = 1) {
    return process(Mad::request(MadClass::kSubnet, Method::kGet, attribute, modifier), Origin::kCable,
                   number);
  }
  MadStatus set(std::initializer_list<std::pair<Field, uint64_t>> changes, Origin origin = Origin::kCable) {
    Attribute info = get(kId)->data();
    info.set(kState, 0);
    info.set(kPhysicalState, 0);
    for (const auto& [field, value] : changes) info.set(field, value);
    Mad request = Mad::request(MadClass::kSubnet, Method::kSet, kId);
    request.fill(mad::kData, info.bytes);
    return process(request, origin).value().status();
  }
  MadStatus ask_for(PortState state) { return set({{kState, static_cast<uint64_t>(state)}}); }

  Agent agent{{.guid = kNodeGuidBase + 1, .ports = 2}};
  const Port& port = agent.port(1);
  Time now{1h};
  uint64_t mkey = 0;
};

TEST_F(AgentTest, StatesFollowInOrderAndARefusedSetChangesNothing) {
  EXPECT_EQ(set({{kLid, 9}, {kState, 4}}), MadStatus::kInvalidValue);
  EXPECT_EQ(port.lid, Lid{});
  EXPECT_EQ(ask_for(PortState::kArmed), MadStatus::kOk);
  EXPECT_TRUE(port.receives_data() && !port.sends_data());
  EXPECT_EQ(ask_for(PortState::kActive), MadStatus::kOk);
  EXPECT_EQ(ask_for(PortState::kArmed), MadStatus::kInvalidValue);
  EXPECT_EQ(ask_for(PortState::kInit), MadStatus::kInvalidValue);
  EXPECT_EQ(agent.take_changes(1), kStateChanged);
  EXPECT_EQ(ask_for(PortState::kDown), MadStatus::kOk);
  EXPECT_EQ(port.state, PortState::kInit);
  EXPECT_EQ(agent.take_changes(1), kStateChanged | kRetrain);
  EXPECT_EQ(port.counters.link_downed, 1);
}

TEST_F(AgentTest, RefusesWhatTheLinkCannotDo) {
  for (const auto& change : {std::pair{kLid, 0xc000},
                             {kNeighborMtu, 6},
                             {kOperationalVls, 5},
                             {kWidthEnabled, 1},
                             {kPhysicalState, 5}}) {
    EXPECT_EQ(set({change}), MadStatus::kInvalidValue) << change.first.offset;
  }
  EXPECT_EQ(get(kId, 3)->status(), MadStatus::kInvalidValue);
  EXPECT_EQ(get(pkey_table::kId, 1)->status(), MadStatus::kInvalidValue);
  EXPECT_EQ(get(switch_info::kId)->status(), MadStatus::kUnsupportedAttribute);
  EXPECT_FALSE(get(sm_info::kId));
}

TEST_F(AgentTest, EachPortHasItsOwnGuidAndState) {
  const Attribute info = get(node_info::kId, 0, 2)->data();
  EXPECT_EQ(info.get(node_info::kNodeGuid), 0x0248'4341'4900'0001);
  EXPECT_EQ(info.get(node_info::kPortGuid), 0x0248'4341'4901'0001);
  EXPECT_EQ(get(kId, 2)->data().get<PortState>(kState), PortState::kDown);
  EXPECT_EQ(get(kId, 0)->data().get<PortState>(kState), PortState::kInit);
}

TEST_F(AgentTest, TheMkeyGuardsThePortUntilItsLeaseEnds) {
  set({{kLid, 5}, {kSmLid, 1}, {kMkey, 42}, {kMkeyProtection, 1}, {kMkeyLease, 10}});
  EXPECT_EQ(get(kId)->data().get(kMkey), 0);
  EXPECT_FALSE(process(Mad::request(MadClass::kSubnet, Method::kSet, kId)));
  EXPECT_EQ(port.mkey_violations, 1);
  EXPECT_EQ(agent.take_trap(now)->datagram.mad.data().get(notice::kTrap), notice::kBadMkey);

  mkey = 42;
  set({{kMkeyProtection, 2}});
  mkey = 0;
  EXPECT_FALSE(get(kId));
  EXPECT_TRUE(process(Mad::request(MadClass::kSubnet, Method::kGet, kId), Origin::kTrusted));
  now += 9s;
  EXPECT_FALSE(get(kId));
  now += 1s;
  EXPECT_EQ(get(kId).value().data().get(kMkey), 42);
}

TEST_F(AgentTest, ATrapRepeatsUntilItIsRepressedOrGivenUp) {
  agent.change_capabilities(1, 1 << 16, 0, now);
  EXPECT_EQ(agent.deadline(), kNever) << "it has no manager yet";
  set({{kLid, 5}, {kSmLid, 7}});
  agent.change_capabilities(1, kIsSm, 0, now);
  Datagram trap = agent.take_trap(now).value().datagram;
  EXPECT_EQ(trap.route.dlid, Lid{7});
  EXPECT_EQ(trap.mad.data().get(notice::kCapabilities), port.capabilities);
  EXPECT_FALSE(agent.take_trap(now));
  EXPECT_TRUE(agent.take_trap(now += Traps::kInterval));
  trap.mad.set(mad::kMethod, Method::kTrapRepress);
  EXPECT_FALSE(process(trap.mad));
  EXPECT_EQ(agent.deadline(), kNever);

  agent.set_description("new", now);
  unsigned sent = 0;
  while (agent.deadline() != kNever) sent += agent.take_trap(agent.deadline()) ? 1 : 0;
  EXPECT_EQ(sent, Traps::kAttempts);
}

TEST_F(AgentTest, MadsForARemoteManagerAtItsOwnLidGoToTheCable) {
  const Mad query = Mad::request(MadClass::kAdministration, Method::kGet, path_record::kId);
  set({{kLid, 1}, {kSmLid, 1}});
  set({}, Origin::kHost);
  EXPECT_TRUE(port.sends_to_cable(Lid{1}, query));
  EXPECT_FALSE(port.sends_to_cable(Lid{1}, Mad::request(MadClass::kSubnet, Method::kGet, kId)));
  agent.change_capabilities(1, kIsSm, 0, now);
  set({}, Origin::kHost);
  EXPECT_FALSE(port.sends_to_cable(Lid{1}, query));
  set({}, Origin::kCable);
  EXPECT_FALSE(port.sends_to_cable(Lid{1}, query));
}

TEST_F(AgentTest, CountersSaturateAndAreResetOneByOne) {
  constexpr Field kXmitData{512 + 192, 32}, kXmitPackets{512 + 256, 32}, kWideXmitData{512 + 64, 64};
  const auto counters = [&](Method method, uint16_t attribute, uint16_t select) {
    Mad request = Mad::request(MadClass::kPerformance, method, attribute);
    request.set(port_counters::kPortSelect.within(mad::kData), 1);
    request.set(port_counters::kCounterSelect.within(mad::kData), select);
    return process(request).value();
  };
  agent.counters(1).xmit = {.words = uint64_t{5} << 32, .packets = 3};
  EXPECT_EQ(counters(Method::kGet, port_counters::kId, 0xffff).get(kXmitData), UINT32_MAX);
  const Mad reset = counters(Method::kSet, port_counters::kId, 1 << 12);
  EXPECT_EQ(reset.get(kXmitData), 0);
  EXPECT_EQ(reset.get(kXmitPackets), 3);
  EXPECT_EQ(counters(Method::kGet, port_counters::kExtendedId, 0).get(kWideXmitData), uint64_t{5} << 32);
}

}  // namespace
}  // namespace hicain::subnet
