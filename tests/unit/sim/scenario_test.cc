// The `traffic` and `sim` sections: the flows that they give, and their mistakes.
#include <gmock/gmock.h>

#include "run.h"

namespace hicain::sim {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> flows_of(const std::string& text, const Choices& choices = {}) {
  const Result<Scenario> scenario = scenario_of(text, choices);
  if (!scenario) return {scenario.error()};
  std::vector<std::string> flows;
  for (const FlowPlan& flow : scenario->flows) {
    flows.push_back(scenario->lab.name_of(flow.from) + ">" + scenario->lab.name_of(flow.to));
  }
  return flows;
}

TEST(Scenario, SpellsOutEachPattern) {
  const auto with = [](const std::string& entry) {
    return flows_of("nodes: 3\ntraffic: [{size: 1MB, " + entry + "}]");
  };
  EXPECT_THAT(with("from: node1-2, to: [node2, node3]"),
              ElementsAre("node1>node2", "node1>node3", "node2>node3"));
  EXPECT_THAT(with("from: node1, to: node2, connections: 2"), ElementsAre("node1>node2", "node1>node2"));
  EXPECT_THAT(with("pattern: incast, to: node2"), ElementsAre("node1>node2", "node3>node2"));
  EXPECT_THAT(with("pattern: all-to-all"), ElementsAre("node1>node2", "node1>node3", "node2>node3",
                                                       "node2>node1", "node3>node1", "node3>node2"));
  EXPECT_THAT(with("pattern: ring-all-reduce, nodes: [node3, node2, node1]"),
              ElementsAre("node3>node2", "node2>node1", "node1>node3"));
}

TEST(Scenario, TakesWordsAsUsersTypeThem) {
  EXPECT_EQ(
      to_json(run("Nodes: 3\r\nRate: 40 Gbps\r\nTraffic:\r\n  Pattern: Ring AllReduce\r\n  Nodes: ALL\r\n"
                  "  Size: 96 kib\r\n  MTU: 1K\r\nSim:\r\n  Warm-up: 2 usec\r\n")),
      to_json(run("nodes: 3\nrate: 40G\ntraffic: [{pattern: ring-all-reduce, size: 98304, mtu: 1024}]\n"
                  "sim: {warmup: 2us}")));
}

TEST(Scenario, TheSeedShufflesARing) {
  const std::string lab = "nodes: 12\ntraffic: [{pattern: ring, size: 1MB, shuffle: true}]\nsim: {seed: 5}";
  EXPECT_EQ(flows_of(lab), flows_of(lab, {.seed = 5}));
  EXPECT_NE(flows_of(lab), flows_of(lab, {.seed = 6}));
}

TEST(Scenario, TheStepIsNoLongerThanTheShortestCable) {
  const std::string traffic = "\ntraffic: [{from: node1, to: node2, size: 1}]";
  EXPECT_EQ(scenario_of("delay: 5ms" + traffic)->step, 1us);
  EXPECT_EQ(scenario_of("ports: {node2: {delay: 300ns}}" + traffic)->step, 300ns);
  EXPECT_EQ(scenario_of("sim: {step: 10ns}" + traffic)->step, 10ns);
}

TEST(Scenario, NamesTheLineAndTheCauseOfAMistake) {
  const std::string flow = "traffic: [{from: node1, to: node2, ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "lab.yaml: the lab has no traffic"},
      {flow + "}]", "lab.yaml:2: the traffic would never end"},
      {flow + "sise: 1MB}]", "did you mean 'size'?"},
      {flow + "size: 0}]", "from 1 byte to 1024 GiB"},
      {flow + "size: 2TiB}]", "from 1 byte to 1024 GiB"},
      {flow + "size: lots}]", "is not a size"},
      {flow + "duration: 10}]", "write it with a unit"},
      {flow + "duration: 0}]", "shorter than a step"},
      {flow + "duration: 61s}]", "at most 60s"},
      {flow + "size: 1, mtu: 1500}]", "256, 512, 1024, 2048 or 4096"},
      {flow + "size: 1, priority: 8}]", "from 0 to 7"},
      {flow + "size: 1, nodes: all}]", "takes no 'nodes'"},
      {flow + "size: 1, pattern: all-to-all}]", "takes no 'from'"},
      {flow + "size: 1, pattern: incats}]", "did you mean 'incast'?"},
      {flow + "size: 1, name: \"a\\e[2Jb\"}]", "give one line"},
      {flow + "size: 1, name: a}, {name: a}]", "two entries are called 'a'"},
      {flow + "duration: 1ms}]\nsim: {warmup: 1ms}", "lab.yaml:3: all the traffic stops within the warm-up"},
      {flow + "size: 1}]\nsim: {step: 2us}", "give 1ns to 1us"},
      {flow + "size: 1}]\nports: {node2: {down: true}}", "the port of node2 is down"},
      {flow + "size: 1}]\nports: {node2: {mode: ib}}", "a flow needs one link layer"},
      {flow + "size: 1}]\nlink: ib\nsubnet: {manager: false}", "no subnet manager"},
      {flow + "size: 1}]\nqos: {dscp: {24-31: 0}}", "maps no DSCP"},
      {"traffic: [{from: node1, to: node601, size: 1}]", "node601"},
      {"traffic: [{from: node1, to: switch1, size: 1}]", "is not a node"},
      {"traffic: [{from: node1, to: node1, size: 1}]", "at least two nodes"},
      {"traffic: [{from: [node1, node1], to: node2, size: 1}]", "already"},
      {"traffic: [{pattern: incast, to: node1-2, size: 1}]", "one receiver"},
      {"traffic: [{pattern: incast, to: node1, size: 1, stagger: 40s}]", "would start after 60s"},
      {"traffic: [{pattern: ring, duration: 1ms}]", "lacks 'size'"}};
  for (const auto& [text, cause] : cases) {
    const Result<Report> report = try_run("nodes: 4\n" + text);
    EXPECT_THAT(report ? "no mistake" : report.error(), HasSubstr(cause)) << text;
  }
}

TEST(Scenario, RefusesMoreFlowsThanItsLimits) {
  EXPECT_THAT(flows_of("nodes: 600\ntraffic: [{pattern: all-to-all, size: 1}]"),
              ElementsAre(HasSubstr("over 262144 flows")));
  EXPECT_THAT(flows_of("nodes: 65\ntraffic: [{pattern: incast, to: node1, size: 1, connections: 1024}]"),
              ElementsAre(HasSubstr("node1 is in over 65000 flows")));
}

}  // namespace
}  // namespace hicain::sim
