// The order of polling, on labs of every shape.
#include "sim/rota.h"

#include <gtest/gtest.h>

#include "fabric/lab_file.h"

namespace hicain::sim {
namespace {

TEST(Rota, NoDeviceTakesTheSecondStepBeforeItsNeighboursHaveTakenTheFirst) {
  const char* several_ports =
      "nodes: {node1: {ports: 2}, node2: {adapters: 2}}\nswitches: [a, b, c]\n"
      "links: [node1 -- a, node1 -- b, node2 -- b, node2 -- c]";
  for (const char* text :
       {"nodes: 3", "fat_tree: {k: 4}", "links: [node1 -- node2]",
        "nodes: 3\nswitches: [a, b, c]\nlinks: [a -- b, b -- c, c -- a, node1 -- a, node2 -- b, node3 -- c]",
        several_ports}) {
    const fabric::Topology lab = fabric::parse_lab_file(text).value();
    std::vector<std::vector<unsigned>> neighbours(lab.switches.size());
    for (const fabric::SwitchPort port : lab.all_ports()) {
      const auto* other = std::get_if<fabric::SwitchPort>(&lab.at(port).peer);
      if (other) neighbours[port.owner].push_back(other->owner);
    }
    for (const fabric::NodePlan& node : lab.nodes) {
      for (const auto& sockets : node.adapters) {
        neighbours.emplace_back();
        for (const fabric::SwitchPort socket : sockets) {
          neighbours[socket.owner].push_back(neighbours.size() - 1);
          neighbours.back().push_back(socket.owner);
        }
      }
    }

    std::vector<unsigned> steps(neighbours.size());
    for (const auto [device, second_step] : make_rota(lab)) {
      EXPECT_EQ(steps[device]++, second_step ? 1U : 0U) << text;
      for (const unsigned other : neighbours[device]) EXPECT_GE(steps[other] + 1, steps[device]) << text;
    }
    EXPECT_EQ(steps, std::vector<unsigned>(steps.size(), 2)) << text;
  }
}

}  // namespace
}  // namespace hicain::sim
