// The built-in manager: LIDs, routes, and when it is in charge.
#include <random>
#include <set>

#include "subnet/rig.h"

namespace hicain::subnet {
namespace {

class ManagerTest : public SubnetRig {
 protected:
  PortNumber route(size_t index, uint16_t lid) { return switches[index].agent().tables().route(Lid{lid}); }
};

TEST_F(ManagerTest, GivesNodesTheirNumbersAndThenRests) {
  build(1);
  const Host& third = add_host(3, 0, 0);
  const Host& stranger = add_host(0x0002'c903'0000'0001, 0, 1);
  const Host& second_port = add_host(kPortGuidStep + 3, 0, 2);
  EXPECT_EQ(settle(), kNever);
  EXPECT_TRUE(manager->settled());
  EXPECT_EQ(third.lid(), Lid{3});
  EXPECT_EQ(third.port().sm_lid, Lid{1});
  EXPECT_EQ(stranger.lid(), Lid{0x4000});
  EXPECT_EQ(second_port.lid(), Lid{0x4001});
  for (const Host& host : hosts) EXPECT_EQ(host.port().state, PortState::kActive);
  EXPECT_EQ(manager->ports().size(), 3);
  EXPECT_EQ(manager->sweeps(), 1);
}

TEST_F(ManagerTest, AnLmcSpreadsOneNodeOverParallelCables) {
  build(2, {.lmc = 1});
  add_host(1, 0, 0);
  add_host(2, 1, 0);
  connect(0, 8, 1, 8);
  connect(0, 9, 1, 9);
  settle();
  EXPECT_EQ(hosts[1].lid(), Lid{4});
  EXPECT_EQ((std::set{route(0, 4), route(0, 5)}), (std::set<PortNumber>{9, 10}));
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{5}}), "2");
}

TEST_F(ManagerTest, RoutesRoundACableThatGoes) {
  build(3);
  for (size_t index = 0; index < 3; ++index) {
    add_host(index + 1, index, 0);
    connect(index, 8, (index + 1) % 3, 9);
  }
  settle();
  for (Host& host : hosts) join_broadcast(host);
  EXPECT_EQ(route(0, 2), 9);
  EXPECT_EQ(deliver(hosts[1], {.dlid = Lid{0xc000}}), "13");
  switches[0].plug(8, nullptr);
  switches[1].plug(9, nullptr);
  settle();
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{2}}), "2");
  EXPECT_EQ(deliver(hosts[1], {.dlid = Lid{0xc000}}), "13");
  EXPECT_EQ(drops(), Drops());
}

class RandomSubnet : public ManagerTest, public ::testing::WithParamInterface<unsigned> {};

// A deadlock needs a ring of cables, each of which some route leaves for the next.
TEST_P(RandomSubnet, EveryoneIsReachedAndNoRingOfCablesWaitsOnItself) {
  constexpr size_t kSwitches = 9;
  std::mt19937 random(GetParam());
  build(kSwitches);
  std::map<SwitchPort, size_t> leads_to;
  std::array<PortId, kSwitches> used{};
  for (size_t cable = 0; cable < kSwitches + 4; ++cable) {
    // A ring that takes the switches out of order, and then some chords.
    const size_t one = cable < kSwitches ? cable * 4 % kSwitches : random() % kSwitches;
    const size_t other = cable < kSwitches ? (one + 4) % kSwitches : random() % kSwitches;
    const PortId one_port = ++used[one];
    const PortId other_port = ++used[other];
    connect(one, one_port, other, other_port);
    leads_to[{one, static_cast<PortNumber>(one_port + 1)}] = other;
    leads_to[{other, static_cast<PortNumber>(other_port + 1)}] = one;
  }
  for (size_t index = 0; index < kSwitches; ++index) add_host(index + 1, index, 0);
  settle();
  for (Host& host : hosts) join_broadcast(host);
  EXPECT_EQ(deliver(hosts[4], {.dlid = Lid{0xc000}}), "12346789");

  std::set<std::pair<SwitchPort, SwitchPort>> waits;
  for (size_t from = 0; from < kSwitches; ++from) {
    for (uint16_t lid = 1; lid <= kSwitches; ++lid) {
      const SwitchPort first{from, route(from, lid)};
      if (first.port == 1) continue;
      ASSERT_EQ(deliver(hosts[from], {.dlid = Lid{lid}}), std::to_string(lid));
      waits.emplace(first, SwitchPort{leads_to.at(first), route(leads_to.at(first), lid)});
    }
  }
  const auto ends = [&](const auto& wait) {
    return std::ranges::none_of(waits, [&](const auto& next) { return next.first == wait.second; });
  };
  while (std::erase_if(waits, ends) != 0) {
  }
  EXPECT_TRUE(waits.empty());
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSubnet, ::testing::Range(0U, 6U));

TEST_F(ManagerTest, PinnedEntriesHoldAgainstSweeps) {
  build(1);
  for (PortId port = 0; port < 2; ++port) add_host(port + 1, 0, port);
  manager->pin_route(0, Lid{2}, kNoPort);
  manager->pin_route(0, Lid{0x9000}, 2);
  settle();
  add_host(3, 0, 2);
  settle();
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{2}}), "");
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{0x9000}}), "2");
  EXPECT_EQ(join_broadcast(hosts[1]), MadStatus::kOk) << "the administrator needs no route";
  manager->unpin_route(0, Lid{2});
  settle();
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{2}}), "2");
}

TEST_F(ManagerTest, ASilentPortDelaysNobodyForLongAndIsConfiguredWhenItWakes) {
  build(1);
  const Host& prompt = add_host(1, 0, 0);
  Host& paused = add_host(2, 0, 1);
  paused.answers = false;
  run_for(Neighbour::kFirstTimeout);
  EXPECT_EQ(prompt.port().state, PortState::kActive);
  run_for(5min);
  EXPECT_NE(settle(), kNever);  // The requests may have been lost, so it goes on asking.
  paused.answers = true;
  EXPECT_EQ(settle(), kNever);
  EXPECT_EQ(paused.port().state, PortState::kActive);
}

TEST_F(ManagerTest, ASecondPortWithTheSameGuidWaitsForTheFirstToGo) {
  build(1);
  Host& first = add_host(1, 0, 0);
  const Host& twin = add_host(1, 0, 1);
  settle();
  EXPECT_EQ(twin.port().state, PortState::kInit);
  unplug(first);
  settle();
  EXPECT_EQ(twin.port().state, PortState::kActive);
  EXPECT_EQ(route(0, 1), 2);
}

TEST_F(ManagerTest, StandsDownForAnotherManagerAndTakesOverAgain) {
  build(1);
  Host& first = add_host(1, 0, 0);
  Host& second = add_host(2, 0, 1);
  settle();
  EXPECT_EQ(smp_by_lid(first, kManagerLid, Method::kGet, sm_info::kId).data().get(sm_info::kState),
            sm_info::kMaster);
  first.agent.change_capabilities(1, port_info::kIsSm, 0, now);
  EXPECT_EQ(settle(), kNever) << "the trap was repressed";
  EXPECT_EQ(manager->state(), ManagerState::kStoodDown);
  EXPECT_EQ(manager->successor(), Lid{1});
  send(second, to_gsi(second, kManagerLid, Question(Method::kGet, class_port_info::kId).mad));
  EXPECT_EQ(first.inbox.size(), 1);

  second.agent.take_changes(1);
  manager->enable();
  settle();
  EXPECT_EQ(manager->state(), ManagerState::kStoodDown) << "the other is still there";
  EXPECT_EQ(second.agent.take_changes(1), 0);

  first.agent.change_capabilities(1, 0, port_info::kIsSm, now);
  manager->enable();
  settle();
  EXPECT_EQ(manager->state(), ManagerState::kMaster);
  EXPECT_EQ(second.agent.take_changes(1), kReregister);
  EXPECT_EQ(join_broadcast(second), MadStatus::kOk);
}

TEST_F(ManagerTest, WhileDisabledItLeavesPortsInInit) {
  build(1);
  manager->disable();
  const Host& host = add_host(1, 0, 0);
  settle();
  EXPECT_EQ(host.port().state, PortState::kInit);
  manager->enable();
  settle();
  EXPECT_EQ(host.port().state, PortState::kActive);
}

// Most are valid but for a few bytes, so that they get past the first checks.
TEST_F(ManagerTest, SurvivesMalformedMads) {
  build(2);
  for (size_t index = 0; index < 2; ++index) add_host(index + 1, index, 0);
  connect(0, 9, 1, 9);
  settle();
  constexpr auto kAttributes = std::to_array<uint16_t>(
      {1, 2, 0x10, 0x11, 0x12, 0x14, 0x15, 0x16, 0x17, 0x18, 0x19, 0x1b, 0x1d, 0x20, 0x30, 0x33, 0x35, 0x38});
  constexpr std::array kMethods{Method::kGet,    Method::kSet,  Method::kGetTable,
                                Method::kDelete, Method::kTrap, Method::kGetResponse};
  constexpr std::array kClasses{MadClass::kSubnet, MadClass::kDirectedRoute, MadClass::kAdministration,
                                MadClass::kPerformance};
  constexpr std::array kLids{Lid{1}, Lid{1}, Lid{2}, Lid{0x8000}, Lid{0x8001}, Lid::kPermissive};
  std::mt19937 random(1);
  const auto any = [&](const auto& choices) { return choices[random() % choices.size()]; };
  size_t answers = 0;
  for (unsigned round = 0; round < 4000; ++round) {
    const MadClass of_class = any(kClasses);
    Mad message = of_class == MadClass::kDirectedRoute
                      ? directed(any(kMethods), any(kAttributes), 0, {10})
                      : Mad::request(of_class, any(kMethods), any(kAttributes));
    for (unsigned left = random() % 12; left > 0; --left)
      message.bytes[random() % 72] = random() >> (random() % 32);
    // An SMP may rightly take the subnet apart, so those that change things come last.
    if (round < 3000 && message.is_smp() && message.method() == Method::kSet) continue;
    send(hosts[0], message.is_smp() ? Datagram::smp(message, Lid{1}, any(kLids))
                                    : to_gsi(hosts[0], any(kLids), message));
    answers += std::exchange(hosts[0].inbox, {}).size();
    if (round == 2999) {
      EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{2}}), "2");
    }
  }
  EXPECT_GT(answers, 500);
  run_for(2min);
  EXPECT_EQ(settle(), kNever);
}

}  // namespace
}  // namespace hicain::subnet
