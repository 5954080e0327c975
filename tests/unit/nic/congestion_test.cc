// CNPs and pause frames at one adapter, and DCQCN's arithmetic.
#include <gtest/gtest.h>

#include <cmath>

#include "nic/rate_control.h"
#include "support/cable_frames.h"
#include "support/script.h"

namespace hicain::test {
namespace {

using wire::Op;

constexpr BitRate kFull = 40 * kGbps;

class Rate : public ::testing::Test {
 protected:
  double after(Duration wait) {
    control.on_sent(values, kFull, 0, now += wait);
    return control.rate() / kGbps;
  }

  DcqcnValues values = DcqcnSettings{.tuning = DcqcnTuning::kPaper}.values_at(kFull);
  nic::RateControl control;
  Time now{1s};
};

TEST_F(Rate, IsHalvedThenRecoversFastThenAdditively) {
  control.on_cnp(values, kFull, now);
  control.on_cnp(values, kFull, now);
  EXPECT_EQ(after(54us), 10);
  EXPECT_EQ(after(1us), 15);
  EXPECT_EQ(after(4 * 55us), 20 - 10.0 / 32);
  EXPECT_DOUBLE_EQ(after(55us), (20 - 10.0 / 32 + 20.04) / 2);
}

TEST_F(Rate, IsCutLessAsAlphaDecays) {
  control.on_cnp(values, kFull, now);
  control.on_cnp(values, kFull, now);
  const double before = after(100 * 55us);
  control.on_cnp(values, kFull, now);
  EXPECT_DOUBLE_EQ(after(0us), before * (1 - std::pow(255.0 / 256, 100) / 2));
}

TEST_F(Rate, GrowsByTheHyperStepOnceBothCountersPassRecovery) {
  for (int cut = 0; cut < 4; ++cut) control.on_cnp(values, kFull, now);
  after(6 * 55us);
  for (int step = 0; step < 26; ++step) control.on_sent(values, kFull, 10'000'000, now);
  const double before = after(0us);
  control.on_sent(values, kFull, 10'000'000, now);
  EXPECT_NEAR(after(0us) - before, 0.2, 0.001);
}

TEST_F(Rate, StartsAfreshAfterRecoveringAndResting) {
  control.on_cnp(values, kFull, now);
  control.on_cnp(values, kFull, now += 10s);
  EXPECT_EQ(after(0us), 20);
}

class Congested : public ::testing::Test, protected Script {
 protected:
  Congested() : Script({.traffic_class = 26 << 2}) {}

  void choose(const nic::Choices& choices) {
    node.device.adapter().choose(*node.device.adapter().find_port(1), choices);
  }
  void put_marked(uint32_t psn) {
    route.traffic_class = wire::kCongestionExperienced;
    wire::Transport write = header(Op::kWriteOnly, psn, 0, 0);
    write.ack_request = false;
    put(write);
  }
  void put_cnp() {
    put({.opcode = wire::kCnpOpcode, .dest_qp = wire::Qpn{qp.number}}, Bytes(wire::kCnpPayloadSize));
  }
  void put_pause(uint16_t quanta) {
    const auto frame =
        wire::emit_pause({.priorities = 1 << 3, .quanta = {0, 0, 0, quanta}}, frames::station(9));
    put_frame({frame.begin(), frame.end()}, kManagementLane);
    fabric.settle();
  }
};

TEST_F(Congested, AMarkIsAnsweredByOneCnpInEachInterval) {
  put_marked(100);
  put_marked(101);
  const auto sent = take();
  ASSERT_EQ(sent.size(), 1U);
  // As a ConnectX-4 sends it.
  const Bytes& cnp = sent[0].frame;
  EXPECT_EQ(cnp.size(), 74U);
  EXPECT_EQ(cnp[15], 0xc2);
  EXPECT_EQ(Bytes(&cnp[42], &cnp[54]), (Bytes{0x81, 0, 0xff, 0xff, 0x40, 0, 0, kPeerQpn, 0, 0, 0, 0}));
  EXPECT_EQ(sent[0].payload, Bytes(16));
  EXPECT_EQ(sent[0].lane, 6U);

  fabric.run_for(49us);
  put_marked(102);
  EXPECT_TRUE(take().empty());
  fabric.run_for(1us);
  put_marked(103);
  EXPECT_EQ(take().size(), 1U);
  EXPECT_EQ(node.counter(HICAIN_COUNTER_np_ecn_marked_roce_packets), 4U);
  EXPECT_EQ(node.counter(HICAIN_COUNTER_np_cnp_sent), 2U);
}

TEST_F(Congested, APriorityWithDcqcnOffNeitherSendsNorHeedsCnps) {
  nic::Choices choices;
  choices.dcqcn[HICAIN_DCQCN_np_enable] = choices.dcqcn[HICAIN_DCQCN_rp_enable] = 0xff ^ 1 << 3;
  choose(choices);
  put_marked(100);
  put_cnp();
  EXPECT_TRUE(take().empty());
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rp_cnp_ignored), 1U);
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rp_cnp_handled), 0U);
}

TEST_F(Congested, APauseHoldsALosslessPriorityForItsQuanta) {
  put_pause(1000);
  qp.post(send());
  const auto sent = expect({{Op::kSendOnly, 100}});
  EXPECT_EQ(sent[0].frame[15], 26 << 2 | wire::kEct0);

  choose({.pfc = 1 << 3});
  put_pause(1000);
  const Time paused_at = fabric.now();
  qp.post(send());
  fabric.run_for(1ms);
  EXPECT_EQ(cable.second.peek(3).due - paused_at, 1000 * 5120ns / 1000);  // 512 bits at 100 Gb/s
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rx_prio3_pause), 2U);
}

TEST_F(Congested, TheDscpMapMovesAConnectionToAnotherPriority) {
  Classifier classifier;
  classifier.priority_of_dscp[26] = 5;
  choose({.classifier = classifier});
  qp.post(send());
  EXPECT_EQ(expect({{Op::kSendOnly, 100}})[0].lane, 5U);
  EXPECT_EQ(node.counter(HICAIN_COUNTER_tx_prio5_packets), 1U);
}

TEST_F(Congested, ANetworkStackThatTakesNothingPausesThePeer) {
  const GuestRing tx(node.memory, 16, sizeof(hicain_net_entry));
  const GuestRing rx(node.memory, 16, sizeof(hicain_net_entry));
  node.must(HICAIN_CMD_NET_START, 1, {.net = {node.describe(tx), node.describe(rx)}});
  choose({.pfc = 1, .buffers = {.size = {20'000}}});
  const auto put_frames = [&](unsigned count) {
    while (count-- > 0) put_frame(frames::make({.dst = frames::kBroadcast, .size = 1500}));
    fabric.settle();
    return frames::receive(cable.second, kManagementLane);
  };
  EXPECT_TRUE(put_frames(12).empty());
  const auto pauses = put_frames(2);
  ASSERT_EQ(pauses.size(), 1U);
  EXPECT_EQ(wire::parse_pause(pauses[0])->quanta[0], wire::kLongestPause);

  node.must(HICAIN_CMD_NET_STOP, 1);
  const auto resumes = put_frames(0);
  ASSERT_EQ(resumes.size(), 1U);
  EXPECT_EQ(wire::parse_pause(resumes[0])->priorities, 1);
  EXPECT_EQ(wire::parse_pause(resumes[0])->quanta[0], 0);
}

}  // namespace
}  // namespace hicain::test
