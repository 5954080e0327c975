// Nodes around one switch of 1 Gb/s, on a machine that may keep any of them off the CPU.
#pragma once

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "support/fabric.h"
#include "switch/switch.h"

namespace hicain::test {

class Star : public ::testing::Test {
 protected:
  static constexpr unsigned kNodes = 3;
  static constexpr unsigned kReceiver = 2;
  static constexpr uint8_t kRoceClass = 106;
  static constexpr unsigned kRocePriority = 3;
  static constexpr size_t kMessage = 64 << 10;
  // Of 4096-byte packets.
  static constexpr double kPayloadShare = 4096.0 / (4096 + 58 + kEthernetOverhead);

  struct Flow {
    Qp& qp;
    Region from;
    Region to;
    unsigned posted = 0;
    unsigned done = 0;
  };

  Star() {
    for (switching::PortId port = 0; port < kNodes; ++port) {
      const auto [near, far] = fabric.add_cable(size_t{512} << 10);
      core.plug(port, &near);
      nodes.push_back(&fabric.add_node(far));
    }
    settings.line.rate = kGbps;
    settings.ecn = {.min_bytes = 32768, .max_bytes = 327680, .probability = 0.1};
  }

  nic::Adapter& adapter(unsigned node) { return nodes[node]->device.adapter(); }
  nic::Port& port(unsigned node) { return *adapter(node).find_port(1); }
  const nic::Counters& counters(unsigned node) { return port(node).counters(); }

  void configure(unsigned node, const switching::PortSettings& chosen) {
    core.configure(node, chosen);
    adapter(node).set_terms(port(node), {.line = chosen.line,
                                         .reference_rate = kGbps,
                                         .qos = chosen.qos,
                                         .dcqcn = DcqcnSettings{}.values_at(kGbps)});
  }
  void configure() {
    for (unsigned node = 0; node < kNodes; ++node) configure(node, settings);
  }

  Flow& add_flow(unsigned sender, uint8_t traffic_class = kRoceClass) {
    Node& near = *nodes[sender];
    Node& far = *nodes[kReceiver];
    Flow& flow =
        flows.emplace_back(Flow{near.make_qp(), near.make_region(kMessage), far.make_region(kMessage)});
    connect(flow.qp, far.make_qp(), {.mtu_code = 5, .traffic_class = traffic_class});
    // The switch learns both ends before the flow starts in earnest.
    flow.qp.post(write({flow.from.sge(0, 1)}, flow.to.at(0)));
    for (const Time limit = now + 1s; flow.qp.send_cq->poll().empty() && now < limit;) tick();
    return flow;
  }

  // Polls each device every 20 us, but for those that are off the CPU.
  void tick() {
    now += 20us;
    for (unsigned device = 0; device <= kNodes; ++device) {
      if (now < back_at_[device]) continue;
      if (longest_absence != Duration{} && random_() % 1000 == 0)
        back_at_[device] = now + Duration(random_() % longest_absence.count());
      while (device == kNodes ? core.poll(now).worked : nodes[device]->poll(now)) {
      }
    }
  }

  // Keeps every flow busy, and gives the share of the line that each had.
  std::vector<double> run(Duration duration) {
    std::vector<double> shares;
    shares.reserve(flows.size());
    for (const Flow& flow : flows) shares.push_back(-static_cast<double>(flow.done));
    for (const Time end = now + duration; now < end;) {
      for (Flow& flow : flows) feed(flow);
      for (unsigned count = 0; count < 25; ++count) tick();
    }
    for (size_t index = 0; index < flows.size(); ++index) {
      EXPECT_EQ(flows[index].to.all(), flows[index].from.all());
      shares[index] =
          (shares[index] + flows[index].done) * kMessage / kPayloadShare / bytes_in(duration, kGbps);
    }
    return shares;
  }

  uint64_t drops() {
    uint64_t total = 0;
    for (unsigned node = 0; node < kNodes; ++node) {
      total = std::reduce(core.counters(node).drops.begin(), core.counters(node).drops.end(), total);
    }
    return total;
  }

  Fabric fabric;
  switching::Switch core{kNodes};
  switching::PortSettings settings;
  std::vector<Node*> nodes;
  std::deque<Flow> flows;
  Time now = fabric.now();
  Duration longest_absence{};

 private:
  static void feed(Flow& flow) {
    for (const hicain_cqe& cqe : flow.qp.send_cq->poll()) {
      EXPECT_EQ(cqe.status, HICAIN_WC_SUCCESS);
      ++flow.done;
    }
    for (; flow.posted < flow.done + 60; ++flow.posted)
      flow.qp.post(write({flow.from.sge(0, kMessage)}, flow.to.at(0)));
  }

  std::array<Time, kNodes + 1> back_at_{};
  std::mt19937_64 random_{1};
};

}  // namespace hicain::test
