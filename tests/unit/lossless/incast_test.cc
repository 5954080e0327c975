// What rates, PFC, ECN and ETS do to RDMA traffic, with processes that run on time and with ones that do not.
#include "lossless/star.h"

namespace hicain::test {
namespace {

class Incast : public Star, public ::testing::WithParamInterface<int> {
 protected:
  Incast() { longest_absence = std::chrono::milliseconds(GetParam()); }
  [[nodiscard]] bool punctual() const { return GetParam() == 0; }

  void start_two() {
    configure();
    add_flow(0);
    add_flow(1);
  }
};
INSTANTIATE_TEST_SUITE_P(MillisecondsOffTheCpu, Incast, ::testing::Values(0, 4));

TEST_P(Incast, OneFlowGetsThePortsRate) {
  configure();
  add_flow(0);
  EXPECT_NEAR(run(300ms)[0], 1, 0.02);
  EXPECT_EQ(drops(), 0U);
}

TEST_P(Incast, ASenderWithNoRateGoesAtItsReceivers) {
  configure(0, {});
  configure(kReceiver, settings);
  add_flow(0);
  EXPECT_NEAR(run(300ms)[0], 1, punctual() ? 0.02 : 0.1);
  EXPECT_EQ(drops(), 0U);
}

TEST_P(Incast, WithNothingEnabledFramesAreDroppedAndSentAgain) {
  start_two();
  const auto shares = run(400ms);
  EXPECT_GT(core.counters(kReceiver).dropped(switching::Drop::kBufferFull), 0U);
  for (const unsigned sender : {0, 1}) {
    EXPECT_GT(counters(sender).roce_adp_retrans, 0U);
    EXPECT_GT(shares[sender], 0.05);
  }
}

TEST_P(Incast, PfcLosesNothingAndFillsThePort) {
  settings.qos.pfc = 1 << kRocePriority;
  settings.line.delay = 1us;
  start_two();
  run(50ms);
  const auto shares = run(300ms);
  EXPECT_EQ(drops(), 0U);
  EXPECT_NEAR(shares[0] + shares[1], 1, 0.03);
  for (const unsigned sender : {0, 1}) {
    EXPECT_NEAR(shares[sender], 0.5, punctual() ? 0.01 : 0.06);
    EXPECT_EQ(counters(sender).roce_adp_retrans, 0U);
    EXPECT_GT(counters(sender).priorities[kRocePriority].rx_pause, 100U);
    EXPECT_NEAR(counters(sender).priorities[kRocePriority].rx_pause, core.counters(sender).pfc_tx, 50);
  }
}

TEST_P(Incast, ASenderThatIgnoresPausesOverrunsItsHeadroom) {
  settings.qos.pfc = 1 << kRocePriority;
  adapter(0).choose(port(0), {.pfc = 0});
  start_two();
  run(100ms);
  EXPECT_GT(core.counters(0).dropped(switching::Drop::kHeadroomFull), 0U);
  EXPECT_EQ(drops(), core.counters(0).dropped(switching::Drop::kHeadroomFull));
}

TEST_P(Incast, DcqcnSharesThePortWithoutPauses) {
  settings.qos.pfc = 1 << kRocePriority;
  settings.ecn.enabled = true;
  start_two();
  run(1s);
  const auto shares = run(1s);
  EXPECT_EQ(drops(), 0U);
  EXPECT_LT(core.counters(0).pfc_tx, 100U);
  EXPECT_GT(shares[0] + shares[1], 0.85);
  EXPECT_NEAR(shares[0], shares[1], 0.15);
  EXPECT_NEAR(counters(kReceiver).np_ecn_marked_roce_packets, core.counters(kReceiver).ecn_marked, 10);
  EXPECT_NEAR(counters(kReceiver).np_cnp_sent, counters(0).rp_cnp_handled + counters(1).rp_cnp_handled, 4);
  EXPECT_GT(counters(0).rp_cnp_handled, 0U);
}

TEST_P(Incast, EtsWeightsHoldAtTheSwitch) {
  settings.qos = {.pfc = 0b1010, .ets = {.weight = {10, 20, 0, 70, 0, 0, 0, 0}}};
  configure();
  add_flow(0, 1 << 5);
  add_flow(1);
  run(50ms);
  const auto shares = run(300ms);
  EXPECT_NEAR(shares[1] / (shares[0] + shares[1]), 7.0 / 9, 0.02);
}

TEST_P(Incast, EtsWeightsHoldAtTheAdapter) {
  adapter(0).choose(port(0), {.ets = Ets{.weight = {0, 25, 0, 75, 0, 0, 0, 0}}});
  configure();
  add_flow(0, 1 << 5);
  add_flow(0);
  const auto shares = run(300ms);
  EXPECT_NEAR(shares[0], 0.25, 0.02);
  EXPECT_NEAR(shares[1], 0.75, 0.02);
}

TEST_P(Incast, AClassKeepsToItsMaximumRateAndLeavesTheRest) {
  adapter(0).choose(port(0), {.max_rate = {0, 0, 0, 200 * kMbps}});
  configure();
  add_flow(0);
  add_flow(0, 0);
  const auto shares = run(300ms);
  EXPECT_NEAR(shares[0], 0.2, 0.01);
  EXPECT_NEAR(shares[1], 0.8, 0.02);
}

TEST_F(Star, TimeLostToALateSenderIsCounted) {
  configure();
  add_flow(0);
  run(50ms);
  EXPECT_EQ(core.counters(0).behind, 0ns);
  longest_absence = 100ms;
  const double share = run(500ms)[0];
  EXPECT_LT(share, 0.8);
  EXPECT_GT(core.counters(0).behind, 25ms);
}

}  // namespace
}  // namespace hicain::test
