// Small runs whose results can be worked out by hand.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "run.h"

namespace hicain::sim {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

// The bytes that a packet in the middle of a write takes on the wire, beside its payload.
constexpr double kRoceOverhead = 14 + 20 + 8 + 12 + 4 + kEthernetOverhead;
constexpr double kInfiniBandOverhead = 8 + 12 + 4 + 2;

double microseconds(std::optional<Duration> span) {
  return static_cast<double>(span.value_or(Duration{}).count()) / 1e3;
}

class OnEachLink : public testing::TestWithParam<const char*> {
 protected:
  static Report run_lab(const std::string& text) {
    return run(fmt::format("link: {}\n{}", GetParam(), text));
  }
  static double payload_share(double mtu) {
    return mtu / (mtu + (GetParam() == std::string("ib") ? kInfiniBandOverhead : kRoceOverhead));
  }
};
INSTANTIATE_TEST_SUITE_P(Simulation, OnEachLink, testing::Values("ethernet", "ib"),
                         [](const auto& link) { return link.param; });

TEST_P(OnEachLink, AFlowAloneGetsTheRateLessItsHeaders) {
  for (const auto& [rate, mtu] : {std::pair{1, 4096}, {100, 256}, {100, 4096}, {400, 1024}, {400, 4096}}) {
    const int packet_ns = 8 * mtu / rate;
    const Report report = run_lab(fmt::format(
        "rate: {}G\ntraffic: [{{from: node1, to: node2, mtu: {}, duration: {}ns}}]\nsim: {{warmup: {}ns}}",
        rate, mtu, 10'000 + 2000 * packet_ns, 10'000 + 10 * packet_ns));
    EXPECT_NEAR(report.flows[0].gbps / rate, payload_share(mtu), 0.002) << rate << "G, " << mtu;
    EXPECT_EQ(report.congestion, Congestion{});
  }
}

// One frame's time for each switch that stores it, and every cable twice. Each adapter adds up to a step.
TEST_P(OnEachLink, CompletionTakesTheSendingAndTheRoundTrip) {
  const Report report = run_lab(
      "rate: 10G\ndelay: 20us\nswitches: 2\nlinks: [node1 -- switch1, switch1 -- switch2, switch2 -- node2]\n"
      "traffic: [{from: node1, to: node2, size: 400KiB, start: 3ms}]");
  const double packet = 8 * 4096 / payload_share(4096) / 10e3;
  EXPECT_NEAR(microseconds(report.flows[0].completion_time), 102 * packet + 6 * 20 + 1, 1.5);
  EXPECT_EQ(report.flows[0].start, 3ms);
  EXPECT_EQ(report.flows[0].bytes, 400U << 10);
  EXPECT_EQ(report.time, 3ms + *report.flows[0].completion_time);
}

TEST_P(OnEachLink, AHopIsOneFrameOnOneCable) {
  const Report report = run_lab(
      "fat_tree: {k: 4}\ntraffic: [{from: node1, to: node16, size: 1}, {from: node3, to: node4, size: 1}]");
  EXPECT_EQ(report.hops, 2U * 6 + 2 * 2);
}

TEST_P(OnEachLink, ALosslessIncastSharesThePort) {
  const Report report = run_lab(
      "nodes: 5\nrate: 400G\npfc: [3]\nbuffer: 200KB\n"
      "traffic: [{pattern: incast, to: node1, duration: 400us}]\nsim: {warmup: 50us}");
  EXPECT_EQ(report.congestion.drops, 0U);
  EXPECT_EQ(report.retransmissions, 0U);
  EXPECT_NEAR(report.traffic[0].gbps, 400 * payload_share(4096), 1);
  EXPECT_GT(report.traffic[0].fairness, 0.98);
  EXPECT_EQ(report.congestion.pauses_sent > 0, GetParam() == std::string("ethernet"));
}

// Were the chunks not to wait for each other, the ring would take one round trip.
TEST_P(OnEachLink, EachStepOfAnAllReduceWaitsForTheLast) {
  const Report report = run_lab("nodes: 6\ndelay: 50us\ntraffic: [{pattern: ring-all-reduce, size: 6000}]");
  EXPECT_NEAR(microseconds(report.traffic[0].completion_time), 11 * 101, 2);
  for (const FlowReport& flow : report.flows) EXPECT_EQ(flow.bytes, 10'000U);
}

TEST_P(OnEachLink, FaultsCostRetransmissionsAndNoByte) {
  for (const char* fault : {"drop", "corrupt", "reorder"}) {
    const Report report = run_lab(fmt::format(
        "ports: {{node2: {{faults: {{{}: 3%}}}}}}\ntraffic: [{{from: node1, to: node2, size: 1MB}}]", fault));
    EXPECT_EQ(report.outcome, Outcome::kFinished) << fault;
    EXPECT_EQ(report.flows[0].bytes, 1'000'000U) << fault;
    EXPECT_GT(report.flows[0].resent_bytes, 0U) << fault;
    EXPECT_GT(report.retransmissions, 0U) << fault;
  }
}

TEST_P(OnEachLink, AFlowThatGetsNoAnswerFailsAndTheOthersFinish) {
  const Report report = run_lab(
      "nodes: 3\nports: {node3: {faults: {drop: 100%}}}\ntraffic: [{from: node1, to: node2-3, size: 10KB}]");
  EXPECT_EQ(report.outcome, Outcome::kFailed);
  EXPECT_EQ(report.verdict, "1 of 2 flows failed: retries exceeded.");
  EXPECT_EQ(report.flows[0].state, FlowState::kComplete);
  EXPECT_GT(report.congestion.drops, 0U);
}

TEST(Simulation, ARingWithADeadMemberEnds) {
  const Report report = run(
      "nodes: 4\nports: {node3: {faults: {drop: 100%}}}\ntraffic: [{pattern: ring-all-reduce, size: 4KB}]");
  EXPECT_EQ(report.outcome, Outcome::kFailed);
  EXPECT_THAT(report.verdict, HasSubstr("2 of 4 flows failed: retries exceeded. 2 of 4 flows cannot finish"));
}

TEST(Simulation, OnlyHeadroomKeepsPfcLossless) {
  const std::string lab =
      "nodes: 3\npfc: [3]\nbuffer: 200KB\ntraffic: [{pattern: incast, to: node1, duration: 100us}]";
  EXPECT_EQ(run(lab).congestion.drops, 0U);
  EXPECT_GT(run(lab + "\nqos: {headroom: 5KB}").congestion.drops, 0U);
}

TEST(Simulation, PrioritiesFollowThePortsMapsAndWeights) {
  for (const char* qos : {"{trust: dscp}", "{trust: pcp}", "{dscp: {26: 0, 27: 0, 10: 3, 11: 3}}"}) {
    const Report report =
        run(fmt::format("nodes: 3\npfc: [1, 3]\nbuffer: 300KB\nets: [0, 25, 0, 75, 0, 0, 0, 0]\nqos: "
                        "{}\nsim: {{warmup: 50us}}\n"
                        "traffic: [{{from: node1, to: node3, duration: 400us}}, {{from: node2, to: node3, "
                        "duration: 400us, priority: 1}}]",
                        qos));
    EXPECT_NEAR(report.flows[0].gbps / report.flows[1].gbps, 3, 0.05) << qos;
    EXPECT_TRUE(report.notes.empty());
  }
}

TEST(Simulation, SaysWhenPfcMissesTheTraffic) {
  EXPECT_THAT(run("pfc: [4]\ntraffic: [{from: node1, to: node2, size: 1}]").notes,
              testing::ElementsAre(
                  "PFC is on for priority 4, with no traffic, and off for the traffic on priority 3."));
}

TEST(Simulation, RunsBackToBackAndOnSecondPorts) {
  const Report report =
      run("nodes: {node1-2: {ports: 2}}\nswitches: 1\nlinks: [node1:2 -- node2:2]\n"
          "traffic: [{from: node1, to: node2, size: 2MB}, {from: node1:2, to: node2:2, size: 2MB}]");
  for (const FlowReport& flow : report.flows) EXPECT_GT(flow.gbps, 93) << flow.from;
}

TEST(Simulation, TheHistoryAddsUpToTheReport) {
  const Report report =
      run("nodes: 3\nbuffer: 100KB\necn: true\ntraffic: [{pattern: incast, to: node1, duration: 999us, "
          "stagger: 1us}]");
  const auto sum = [](const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  };
  ASSERT_GT(report.congestion.marks, 0U);
  EXPECT_EQ(sum(report.history.marks), report.congestion.marks);
  EXPECT_EQ(sum(report.history.drops), report.congestion.drops);
  EXPECT_NEAR(sum(report.history.flow_gbps[0].values) * report.history.interval.count() / 8,
              report.flows[0].bytes, 1);
  EXPECT_EQ(std::ranges::max(report.history.queue_bytes[0].values), report.ports[0].queue_peak);
}

TEST(Simulation, AFlowThatAwaitsOnlyItsAckAfterTheWarmupIsMeasuredWhole) {
  const std::string lab = "delay: 50us\ntraffic: [{from: node1, to: node2, size: 10KB}]";
  EXPECT_EQ(run(lab + "\nsim: {warmup: 150us}").flows[0].gbps, run(lab).flows[0].gbps);
}

TEST(Simulation, FlowsThatNeverStartedDoNotCountAsSlow) {
  const auto scenario = scenario_of(
      "nodes: 3\ntraffic: [{pattern: incast, to: node1, duration: 1s, stagger: 1s}, {from: node1, to: node2, "
      "size: 1, start: 1s}]");
  const auto report = simulate(scenario.value(), [](const Progress& progress) { return progress.hops == 0; });
  EXPECT_EQ(report->outcome, Outcome::kInterrupted);
  EXPECT_EQ(report->traffic[0].flows, 2U);
  EXPECT_GT(report->traffic[0].slowest_gbps, 90);
}

TEST(Simulation, NamesStayTextOnThePage) {
  const std::string page = to_html(
      run("nodes: 3\ntraffic: [{name: '</title><b x=\"1\">{}&', from: node1-2, to: node3, size: 99KB}]"));
  EXPECT_THAT(page, HasSubstr("&lt;/title&gt;&lt;b x=&quot;1&quot;&gt;{}&amp;"));
  EXPECT_THAT(page, Not(HasSubstr("<b ")));
}

}  // namespace
}  // namespace hicain::sim
