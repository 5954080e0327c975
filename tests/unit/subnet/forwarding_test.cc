// InfiniBand forwarding, and the switch's own port.
#include "base/fault_cable.h"
#include "subnet/rig.h"

namespace hicain::subnet {
namespace {

constexpr Lid kSwitch{0x8000};
constexpr Lid kBroadcast{0xc000};

// Nodes 1 to 3 on ports 0 to 2 of one switch, and node 4 on a second, which hangs from port 9 by its port 8.
class Forwarding : public SubnetRig {
 protected:
  Forwarding() {
    build(2,
          {.partitions = {
               {.pkey = 5,
                .members = {{kNodeGuidBase + 1}, {kNodeGuidBase + 2, false}, {kNodeGuidBase + 4, false}}}}});
    for (PortId port = 0; port < 3; ++port) add_host(port + 1, 0, port);
    add_host(4, 1, 0);
    connect(0, 9, 1, 8);
    settle();
  }

  Host& node(size_t number) { return hosts[number - 1]; }
  const Counters& counters(PortNumber port) { return switches[0].agent().port(port).counters; }

  // Sends numbered packets from node 1 until it has no credit.
  uint32_t congest(Data data) {
    data.size = 4096;
    while (frames::send(*node(1).cable, make_packet(data), data.vl, Crc::kDeferred)) {
      ++data.psn;
      settle();
    }
    return data.psn;
  }
  static void expect_all_in_order(const Host& host, uint32_t count) {
    ASSERT_EQ(host.data.size(), count);
    for (uint32_t psn = 0; psn < count; ++psn) ASSERT_EQ(parsed(host.data[psn]).transport.psn, Psn(psn));
  }
};

TEST_F(Forwarding, FollowsTheLinearTableAndCounts) {
  const Counters before = counters(10);
  const Bytes frame = frames::sealed(make_packet({.dlid = Lid{4}}));
  EXPECT_EQ(deliver(node(1), frame, Crc::kPresent), "4");
  EXPECT_EQ(node(4).data[0], frame);
  EXPECT_EQ(counters(10).xmit.packets - before.xmit.packets, 1);
  EXPECT_EQ(counters(10).xmit.words - before.xmit.words, parsed(frame).lrh->words);
  EXPECT_EQ(drops(), Drops());
}

TEST_F(Forwarding, NamesEachDrop) {
  const auto expect_drop = [&](const Bytes& frame, const std::string& name, Crc crc = Crc::kDeferred) {
    EXPECT_EQ(deliver(node(1), frame, crc), "");
    EXPECT_EQ(drops(), (Drops{{name, 1}}));
  };
  expect_drop(make_packet({.dlid = Lid{9}}), "no_route@0:0");
  expect_drop(make_packet({.dlid = Lid{0}}), "no_route@0:0");
  expect_drop(make_packet({.dlid = Lid{0xfffe}}), "no_route@0:0");
  expect_drop(make_packet({.dlid = Lid{1}}), "same_port@0:0");
  EXPECT_EQ(counters(1).rcv_relay_errors, 4);
  expect_drop(frames::make({}), "malformed@0:0");
  expect_drop(make_packet({.dlid = Lid{2}}), "bad_vcrc@0:0", Crc::kPresent);
  expect_drop(make_packet({.dlid = Lid{2}, .size = 4100}), "oversize@0:0");
  expect_drop(make_packet({.dlid = Lid{2}, .vl = 8}), "bad_vl@0:0");
  expect_drop(make_packet({.dlid = Lid{2}, .vl = 15}), "bad_vl@0:0");
  EXPECT_EQ(counters(1).rcv_errors, 5);
  expect_drop(make_packet({.dlid = kSwitch}), "bad_mad@0:0");
  Bytes damaged = make_packet({.dlid = kSwitch});
  seal_vcrc(damaged);
  expect_drop(damaged, "bad_icrc@0:0", Crc::kPresent);

  set_port_info(node(1), kSwitch, 2, port_info::kNeighborMtu, 1);
  expect_drop(make_packet({.dlid = Lid{2}, .size = 260}), "over_mtu@0:1");
  set_port_info(node(1), kSwitch, 2, port_info::kOperationalVls, 1);
  expect_drop(make_packet({.dlid = Lid{2}, .sl = 1}), "no_vl@0:1");
  manager->disable();
  set_port_info(node(1), kSwitch, 2, port_info::kState, 1);
  expect_drop(make_packet({.dlid = Lid{2}}), "egress_not_active@0:1");
  EXPECT_EQ(counters(2).xmit_discards, 3);
  EXPECT_EQ(deliver(node(2), {.dlid = Lid{3}}), "");
  EXPECT_EQ(drops(), (Drops{{"port_not_active@0:1", 1}}));
}

TEST_F(Forwarding, InjectedDamageFailsTheVcrc) {
  FaultCable faulty(*cables[0].first, {.corrupt = 1}, now);
  switches[0].plug(0, &faulty);
  frames::send(*node(1).cable, make_packet({.dlid = Lid{2}}), 0, Crc::kDeferred);
  faulty.advance(now);
  settle();
  EXPECT_EQ(drops(), (Drops{{"bad_vcrc@0:0", 1}}));
}

TEST_F(Forwarding, EnforcesPartitionsBothWays) {
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{2}, .pkey = 0x8005}), "2");
  EXPECT_EQ(deliver(node(4), {.dlid = Lid{1}, .pkey = 0x0005}), "1");
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{3}, .pkey = 0x8005}), "") << "to a stranger";
  EXPECT_EQ(deliver(node(3), {.dlid = Lid{1}, .pkey = 0x8005}), "") << "from a stranger";
  EXPECT_EQ(deliver(node(2), {.dlid = Lid{4}, .pkey = 0x0005}), "") << "between limited members";
  EXPECT_EQ(deliver(node(2), {.dlid = Lid{4}, .pkey = 0x8005}), "") << "a limited member claims to be full";
  EXPECT_EQ(drops(), (Drops{{"pkey_outbound@0:2", 1},
                            {"pkey_inbound@0:2", 1},
                            {"pkey_outbound@1:0", 1},
                            {"pkey_inbound@0:1", 1}}));
  EXPECT_EQ(counters(3).xmit_constraint_errors, 1);
  EXPECT_EQ(counters(3).rcv_constraint_errors, 1);
}

TEST_F(Forwarding, ChangesTheVlAndMakesTheVcrcAgain) {
  Attribute table;
  table.set(sl_to_vl::kTable, 0x0006'0000'0000'0000);
  smp_by_lid(node(1), kSwitch, Method::kSet, sl_to_vl::kId, 1 << 8 | 2, table);
  for (Host& host : hosts) join_broadcast(host);
  EXPECT_EQ(deliver(node(1), frames::sealed(make_packet({.dlid = kBroadcast, .sl = 3})), Crc::kPresent),
            "234");
  EXPECT_EQ(node(2).data[0], frames::sealed(make_packet({.dlid = kBroadcast, .sl = 3, .vl = 6})));
  EXPECT_EQ(node(3).data[0], frames::sealed(make_packet({.dlid = kBroadcast, .sl = 3, .vl = 3})));
}

TEST_F(Forwarding, AFullVlLosesNothingAndHoldsUpNoOther) {
  node(4).takes_data = false;
  const uint32_t sent = congest({.dlid = Lid{4}, .sl = 1, .vl = 1});
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{2}}), "2");
  EXPECT_EQ(smp_by_lid(node(1), Lid{4}, Method::kGet, node_info::kId).status(), MadStatus::kOk);
  node(4).takes_data = true;
  settle();
  expect_all_in_order(node(4), sent);
  EXPECT_GT(counters(10).xmit_wait, 0);
  EXPECT_EQ(drops(), Drops());
}

TEST_F(Forwarding, MulticastPushesBackToo) {
  for (Host& host : hosts) join_broadcast(host);
  node(4).takes_data = false;
  const uint32_t sent = congest({.dlid = kBroadcast});
  EXPECT_LT(sent, 200);
  const uint64_t before = counters(10).xmit.multicast_packets;
  frames::send(*node(1).cable, make_packet({.dlid = kBroadcast, .sl = 1, .vl = 1}), 1, Crc::kDeferred);
  settle();
  EXPECT_EQ(counters(10).xmit.multicast_packets, before + 1) << "another VL gets through";
  EXPECT_EQ(frames::receive(*node(4).cable, 1).size(), 1);
  for (size_t number = 2; number <= 3; ++number) node(number).data.pop_back();
  node(4).takes_data = true;
  settle();
  for (size_t number = 2; number <= 4; ++number) expect_all_in_order(node(number), sent);
  EXPECT_EQ(drops(), Drops());
}

TEST_F(Forwarding, AStalledMemberHoldsUpItsGroupForOnlyASecond) {
  for (Host& host : hosts) join_broadcast(host);
  node(2).takes_data = false;
  const uint32_t sent = congest({.dlid = kBroadcast});
  run_for(1s);
  expect_all_in_order(node(3), sent);
  EXPECT_EQ(drops(), (Drops{{"receiver_stalled@0:1", counters(2).xmit_discards}}));
}

TEST_F(Forwarding, ThePlanesAreSeparate) {
  for (const PortId port : {1, 2}) switches[0].set_mode(port, switching::Mode::kEthernet);
  settle();
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{2}}), "");
  const Bytes broadcast = frames::make({.dst = frames::kBroadcast});
  frames::send(*node(2).cable, broadcast);
  switches[0].poll(now);
  EXPECT_EQ(frames::receive(*node(3).cable), frames::Frames{broadcast});
  EXPECT_EQ(node(1).cable->readable_lanes(), 0);
}

TEST_F(Forwarding, DirectedRoutesGoOutAndComeBack) {
  const Mad answer = exchange(node(1), Datagram::smp(directed(Method::kGet, node_info::kId, 0, {10, 1})));
  EXPECT_EQ(answer.data().get(node_info::kNodeGuid), kNodeGuidBase + 4);
  EXPECT_TRUE(answer.get<bool>(smp::kReturning));
  EXPECT_EQ(answer.get(smp::kHopPointer), 1);
  EXPECT_EQ(answer.get(Field{smp::kReturnPath[1].offset, 24}), 0x01'09'01);

  for (const PortNumber nowhere : {0, 21, 7})
    send(node(1), Datagram::smp(directed(Method::kGet, node_info::kId, 0, {nowhere})));
  EXPECT_EQ(drops(), (Drops{{"bad_mad@0:0", 2}, {"egress_not_active@0:6", 1}}));
}

TEST_F(Forwarding, ADirectedRouteMayBeginOrEndByLid) {
  Mad begins = directed(Method::kGet, node_info::kId, 0, {});
  begins.set(smp::kHopPointer, 0);
  begins.set(smp::kDrSlid, node(2).lid());
  EXPECT_EQ(
      exchange(node(2), Datagram::smp(begins, node(2).lid(), Lid{0x8001})).data().get(node_info::kNodeGuid),
      kNodeGuidBase + 4);
  for (const auto& [lid, guid] :
       {std::pair{Lid{4}, kNodeGuidBase + 4}, {Lid{0x8001}, switching::Switch::guid_of(1)}}) {
    Mad ends = directed(Method::kGet, node_info::kId, 0, {});
    ends.set(smp::kDrDlid, lid);
    EXPECT_EQ(exchange(node(2), Datagram::smp(ends)).data().get(node_info::kNodeGuid), guid);
  }
}

TEST_F(Forwarding, ManagementDisablesAndEnablesAPort) {
  set_port_info(node(1), kSwitch, 2, port_info::kPhysicalState, 3);
  EXPECT_FALSE(switches[0].enabled(1) || switches[0].up(1));
  EXPECT_EQ(switches[0].take_retrains(), std::vector<PortId>{1});
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{2}}), "");
  set_port_info(node(1), kSwitch, 2, port_info::kPhysicalState, 2);
  EXPECT_EQ(switches[0].take_retrains(), std::vector<PortId>{1});
  EXPECT_EQ(deliver(node(1), {.dlid = Lid{2}}), "2");
}

TEST_F(Forwarding, ASwitchTellsAnotherManagerOfALinkThatGoes) {
  manager->disable();
  unplug(node(4));
  settle();
  ASSERT_EQ(node(1).inbox.size(), 1);
  const Attribute details = node(1).inbox[0].mad.data();
  EXPECT_EQ(details.get(notice::kTrap), notice::kLinkStateChange);
  EXPECT_EQ(details.get(notice::kSwitchLid), 0x8001);
  run_for(1min);
  EXPECT_EQ(settle(), kNever);
}

TEST_F(Forwarding, TheMulticastTableIsWrittenSixteenPortsAtATime) {
  Attribute block;
  block.set(multicast_table::kPortMask[1], 0xffff);
  const Mad answer = smp_by_lid(node(1), kSwitch, Method::kSet, multicast_table::kId, 1U << 28 | 2, block);
  EXPECT_EQ(answer.data().get(multicast_table::kPortMask[1]), 0x1f) << "ports 16 to 20";
  EXPECT_EQ(switches[0].agent().tables().members(Lid{0xc041}), PortSet(0x1f0000));
}

}  // namespace
}  // namespace hicain::subnet
