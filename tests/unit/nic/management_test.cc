// QP0, QP1 and the agents behind them: who gets which MAD, and what the host hears.
#include "nic/infiniband_rig.h"

namespace hicain::test {
namespace {

using wire::Mad;
using wire::MadClass;
using wire::Method;
namespace port_info = wire::port_info;

constexpr uint16_t kPermissive = 0xffff;

// A node's QP0 or QP1.
struct Endpoint {
  Endpoint(Node& node, hicain_qp_type type)
      : qp(node.make_datagram_qp({.type = type})), memory(node.make_region(kPageSize)) {
    qp.post_recv({memory.sge(0, kReceiveSize)});
  }

  void post(const Mad& mad, uint16_t dlid, uint16_t pkey_index = 0) const {
    memory.write(kReceiveSize, mad.bytes);
    Work work = send({memory.sge(kReceiveSize, wire::kMadSize)})
                    .to(qp.node.make_ah(to_lid(dlid)), qp.number, wire::kGsiQkey);
    work.wqe.ud.pkey_index = pkey_index;
    qp.send_cq->expect({{qp.post(work), HICAIN_WC_SEND, wire::kMadSize}});
  }
  std::optional<Mad> take() {
    qp.node.fabric.settle();
    const auto completions = qp.recv_cq->poll();
    if (completions.empty()) return std::nullopt;
    last = completions.front();
    qp.post_recv({memory.sge(0, kReceiveSize)});
    return memory.get<Mad>(wire::kGrhSize);
  }

  static constexpr size_t kReceiveSize = wire::kGrhSize + wire::kMadSize;
  Qp& qp;
  Region memory;
  hicain_cqe last{};
};

// As Linux hands it to QP0.
Mad one_hop(Mad mad) {
  mad.set(wire::mad::kClass, MadClass::kDirectedRoute);
  for (const wire::Field field : {wire::smp::kHopCount, wire::smp::kHopPointer, wire::smp::kInitialPath[1]})
    mad.set(field, 1);
  for (const wire::Field field : {wire::smp::kDrSlid, wire::smp::kDrDlid}) mad.set(field, kPermissive);
  return mad;
}

Mad get(uint16_t attribute, MadClass of_class = MadClass::kSubnet) {
  return Mad::request(of_class, Method::kGet, attribute);
}

struct Management : Subnet, testing::Test {
  // Node a manages node b from the cable.
  void set_remotely(const Settings& settings) {
    smi.post(one_hop(change(b, port_info::kId, settings)), kPermissive);
    EXPECT_EQ(smi.take().value().status(), wire::MadStatus::kOk);
  }

  Endpoint smi{a, HICAIN_QPT_SMI};
  Endpoint gsi{a, HICAIN_QPT_GSI};
};

TEST_F(Management, AnAdapterWithNoDriverAnswersFromTheCable) {
  b.device.write_register(HICAIN_REG_RESET, 0);
  set_state(a, wire::PortState::kDown);  // SMPs pass in Init too
  a.plug.blocked_lanes = 0xff;
  smi.post(one_hop(get(wire::node_info::kId)), kPermissive);
  EXPECT_EQ(smi.take().value().data().get(wire::node_info::kNodeGuid), 0x0248'4341'4900'0002);
  EXPECT_EQ(smi.last.slid, kPermissive);
  smi.post(get(port_info::kId), kLidB);
  EXPECT_EQ(smi.take().value().data().get(port_info::kLid), kLidB);
  EXPECT_EQ(smi.last.slid, kLidB);
}

TEST_F(Management, WhatIsNotTheAgentsGoesToTheHost) {
  smi.post(get(wire::sm_info::kId), kLidB);
  Mad counters = get(wire::port_counters::kId, MadClass::kPerformance);
  counters.set(wire::port_counters::kPortSelect.within(wire::mad::kPerformanceData), 1);
  EXPECT_EQ(process(b, counters).data().get({176, 16}), 1);  // VL15Dropped, for want of a QP0

  Endpoint far_smi(b, HICAIN_QPT_SMI);
  Endpoint far_gsi(b, HICAIN_QPT_GSI);
  smi.post(get(wire::sm_info::kId), kLidB);
  EXPECT_EQ(far_smi.take(), get(wire::sm_info::kId));
  process(b, get(wire::sm_info::kId), 1, HICAIN_MAD_NOT_MINE);

  set(a, wire::pkey_table::kId, {{wire::pkey_table::kPkey[1], 0x8005}, {wire::pkey_table::kPkey[2], 0x8006}});
  set(b, wire::pkey_table::kId, {{wire::pkey_table::kPkey[7], 0x0005}});
  const Mad query = get(0x35, MadClass::kAdministration);
  gsi.post(query, kLidB, 2);
  EXPECT_EQ(query_port(b).pkey_violations, 1);
  gsi.post(query, kLidB, 1);
  EXPECT_EQ(far_gsi.take(), query);
  EXPECT_EQ(far_gsi.last.pkey_index, 7);
}

TEST_F(Management, AnAnswerWaitsForRoomWithoutStoppingThePort) {
  Mad counters = get(wire::port_counters::kId, MadClass::kPerformance);
  counters.set(wire::port_counters::kPortSelect.within(wire::mad::kPerformanceData), 1);
  b.plug.blocked_lanes = 1;
  gsi.post(counters, kLidB);
  smi.post(get(port_info::kId), kLidB);
  EXPECT_TRUE(smi.take() && !gsi.take());
  b.plug.blocked_lanes = 0;
  EXPECT_EQ(gsi.take().value().data().get({288, 32}), 1);  // PortRcvPkts, when it was asked
}

TEST_F(Management, TheHostHearsOfEachChange) {
  set_remotely({{port_info::kLid, 9}, {port_info::kSmLid, kLidA}, {port_info::kClientReregister, 1}});
  b.expect_events(
      {{HICAIN_EVENT_LID_CHANGE, 1}, {HICAIN_EVENT_SM_CHANGE, 1}, {HICAIN_EVENT_CLIENT_REREGISTER, 1}});
  set(b, wire::pkey_table::kId, {{wire::pkey_table::kPkey[1], 0x8005}});
  set_remotely({{port_info::kGidPrefix, 0xfec0'0000'0000'0001}});
  b.expect_events({{HICAIN_EVENT_PKEY_CHANGE, 1}, {HICAIN_EVENT_GID_CHANGE, 1}});
  const hicain_cmd_port port = query_port(b);
  EXPECT_TRUE(port.lid == 9 && port.sm_lid == kLidA && port.pkeys[1] == 0x8005 && port.gids[0][1] == 0xc0);

  b.plug.plugged = false;
  b.expect_events({{HICAIN_EVENT_PORT_ERR, 1}});
  b.plug.plugged = true;
  b.expect_events({});
  set_remotely({{port_info::kState, 3}});
  set_remotely({{port_info::kState, 4}});
  b.expect_events({{HICAIN_EVENT_PORT_ACTIVE, 1}});
}

TEST_F(Management, AManagerCanResetOrDisableTheLink) {
  EXPECT_EQ(b.device.take_retraining(1), std::nullopt);
  set_remotely({{port_info::kPhysicalState, 2}});
  EXPECT_EQ(b.device.take_retraining(1), true);
  set_remotely({{port_info::kPhysicalState, 3}});
  EXPECT_EQ(b.device.take_retraining(1), false);
  b.restart();
  EXPECT_EQ(b.device.take_retraining(1), true);
}

TEST_F(Management, AManagerOnTheCableGetsWhatIsForItsLidEvenIfThatIsOurs) {
  Endpoint far_gsi(b, HICAIN_QPT_GSI);
  const Mad query = get(0x35, MadClass::kAdministration);
  set_remotely({{port_info::kSmLid, kLidB}});
  const auto sent = [&] { return b.counter(HICAIN_COUNTER_tx_rdma_packets); };
  const uint64_t before = sent();
  far_gsi.post(query, kLidB);
  EXPECT_TRUE(!far_gsi.take() && sent() == before + 1);
  const Mad connection_request = get(0x10, MadClass{7});
  far_gsi.post(connection_request, kLidB);
  EXPECT_EQ(far_gsi.take(), connection_request);

  // A manager starts on the node itself, and the one on the cable is told.
  b.must(HICAIN_CMD_MODIFY_PORT, 1, {.capabilities = {.set = port_info::kIsSm}});
  fabric.settle();
  EXPECT_EQ(sent(), before + 2);
  set(b, port_info::kId, {});
  far_gsi.post(query, kLidB);
  EXPECT_EQ(far_gsi.take(), query);
}

TEST_F(Management, ATrapComesAgainUntilItIsRepressed) {
  set_remotely({{port_info::kSmLid, kLidA}});
  hicain_cmd_device device{.description = "renamed"};
  b.must(HICAIN_CMD_SET_DESCRIPTION, 0, {.device = device});
  device = b.must(HICAIN_CMD_QUERY_DEVICE, 0).device;
  EXPECT_STREQ(std::data(device.description), "renamed");
  Mad trap = smi.take().value();
  EXPECT_EQ(trap.data().get(wire::notice::kTrap), 144);
  fabric.run_for(1500ms);
  EXPECT_EQ(smi.take(), trap);
  trap.set(wire::mad::kMethod, Method::kTrapRepress);
  smi.post(trap, kLidB);
  fabric.run_for(20s);
  EXPECT_FALSE(smi.take());
}

TEST_F(Management, ADriverChangesOnlyItsOwnCapabilitiesAndTakesThemAlong) {
  const uint32_t born_with = query_port(b).capabilities;
  b.must(HICAIN_CMD_MODIFY_PORT, 1, {.capabilities = {.set = port_info::kIsSm, .clear = born_with}});
  EXPECT_EQ(query_port(b).capabilities, born_with | port_info::kIsSm);
  b.restart();
  EXPECT_TRUE(query_port(b).capabilities == born_with && query_port(b).lid == kLidB);
}

}  // namespace
}  // namespace hicain::test
