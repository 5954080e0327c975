// When frames wait: credit, fair shares, stalled receivers, flooding, and the drops counted at the egress.
#include <random>

#include "switch/rig.h"

namespace hicain::switching {
namespace {

using namespace std::chrono_literals;
using namespace frames;

class BackPressure : public SwitchRig {
 protected:
  BackPressure() { learn_stations(); }

  // Port 1 takes nothing; ports 2 and 3 must get every frame at once.
  Frames flood(uint32_t count) {
    Frames sent;
    for (uint32_t serial = 0; serial < count; ++serial) {
      sent.push_back(make({.dst = kBroadcast, .size = 9000, .serial = serial}));
      EXPECT_TRUE(send(node(0), sent.back()));
      settle();
      EXPECT_EQ(receive(node(2)).size() + receive(node(3)).size(), 2U);
    }
    return sent;
  }
};

TEST_F(BackPressure, AFullEgressStopsItsSenderAndLosesNothing) {
  const Frames sent = congest(0, {.size = 1000});
  EXPECT_EQ(core.counters(1).tx_waits, 1U);
  EXPECT_TRUE(drain(1) == sent);
  EXPECT_EQ(core.counters(0).rx_packets, sent.size() + 1);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(BackPressure, ASlowReceiverIsNotAStalledOne) {
  const Frames sent = congest(0, {.size = 1000});
  Frames received;
  for (size_t round = 0; round < sent.size(); ++round) {
    now += Egress::kStallTime - 1ns;
    settle();
    append(received, receive(node(1), 0, 1));
    settle();
  }
  EXPECT_TRUE(received == sent);
}

TEST_F(BackPressure, ASwitchThatWasOffTheProcessorDropsNothing) {
  const Frames sent = congest(0, {.size = 1000});
  Frames received = receive(node(1), 0, 1);
  now += 1min;
  append(received, drain(1));
  EXPECT_TRUE(received == sent);
}

TEST_F(BackPressure, OtherPrioritiesAndPortsPassAFullLane) {
  congest(0, {.size = 1000});
  const Bytes urgent = make({.tci = 3 << wire::kVlanPriorityShift});
  const Bytes elsewhere = make({.dst = station(3), .src = station(2)});
  send(node(0), urgent, 3);
  send(node(2), elsewhere);
  settle();
  EXPECT_EQ(receive(node(1), 3), Frames{urgent});
  EXPECT_EQ(receive(node(3)), Frames{elsewhere});
}

TEST_F(BackPressure, SendersThatCompeteGetEqualShares) {
  const std::array<size_t, 3> sizes = {9000, 1000, 200};
  std::array<double, 3> cost{};
  for (unsigned round = 0; round < 600; ++round) {
    for (PortId port = 0; port < 3; ++port) {
      fill(node(port), {.dst = station(3), .src = station(port), .size = sizes[port]});
    }
    settle();
    for (const Bytes& frame : receive(node(3), 0, 8)) cost[frame[11]] += cost_of(frame.size());
  }
  EXPECT_NEAR(cost[1] / cost[0], 1, 0.2);
  EXPECT_NEAR(cost[2] / cost[0], 1, 0.2);
}

TEST_F(BackPressure, AStalledReceiverStopsPushingBackAfterASecond) {
  const Frames sent = congest(0, {.size = 1000});
  const Time deadline = settle();
  EXPECT_TRUE(deadline == now + Egress::kStallTime);
  now = deadline - 1ns;
  settle();
  EXPECT_EQ(drops(), Drops{});

  now = deadline;
  settle();
  const Bytes elsewhere = make({.dst = station(2)});
  send(node(0), make({}));
  send(node(0), elsewhere);
  EXPECT_EQ(drain(2), Frames{elsewhere});
  const size_t arrived = drain(1).size();
  EXPECT_EQ(drops(), (Drops{{"receiver_stalled@1", sent.size() + 1 - arrived}}));

  const Frames later = congest(0, {.size = 1000});
  EXPECT_TRUE(drain(1) == later) << "a receiver that reads again pushes back again";
}

TEST_F(BackPressure, AReceiverThatAnnouncesItsStallHoldsUpNobody) {
  const Frames sent = congest(0, {.size = 1000});
  node(1).announce_stall(true);
  EXPECT_TRUE(settle() == kNever);
  const size_t arrived = drain(1).size();
  EXPECT_EQ(drops(), (Drops{{"receiver_stalled@1", sent.size() - arrived}}));
}

TEST_F(BackPressure, FloodingNeverWaitsAndTheSlowPortCatchesUpInOrder) {
  Frames sent = flood(100);
  sent.push_back(make({}));
  send(node(0), sent.back());
  EXPECT_TRUE(drain(1) == sent);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(BackPressure, TheFloodBacklogIsBounded) {
  const Frames sent = flood(Egress::kBacklogLimit / 9000 + 50);
  const Frames received = drain(1);
  EXPECT_TRUE(std::equal(received.begin(), received.end(), sent.begin()));
  EXPECT_EQ(drops(), (Drops{{"flood_backlog_full@1", sent.size() - received.size()}}));
}

TEST_F(BackPressure, TheBacklogGoesWithItsLink) {
  flood(100);
  core.plug(1, nullptr);
  const size_t arrived = drain(1).size();
  EXPECT_EQ(drops(), (Drops{{"link_down@1", 100 - arrived}}));
}

TEST_F(BackPressure, AMonitorSeesEachFrameOnceAndMayHoldItUp) {
  struct Counter final : Monitor {
    [[nodiscard]] bool holds_up(const Path& /*path*/, const Frame& /*frame*/) const override { return full; }
    void record(const Path& /*path*/, const Frame& /*frame*/) override { ++seen; }
    void flush() override {}
    bool full = true;
    size_t seen = 0;
  } monitor;
  core.add_monitor(monitor);
  EXPECT_EQ(deliver(0, make({})), "");
  monitor.full = false;
  const size_t sent = 1 + congest(0, {.size = 1000}).size();
  EXPECT_EQ(drain(1).size(), sent);
  EXPECT_EQ(monitor.seen, sent);
}

TEST_F(BackPressure, RandomTrafficArrivesOnceAndInOrder) {
  std::mt19937 random(1);
  using Flows = std::map<std::pair<PortId, PortId>, std::vector<uint32_t>>;
  Flows sent;
  Flows received;
  const auto note = [&](PortId port, const Frames& arrived) {
    for (const Bytes& frame : arrived) received[{frame[11], port}].push_back(serial_of(frame));
  };
  for (uint32_t serial = 0; serial < 5000; ++serial) {
    const PortId from = random() % kPorts;
    const PortId to = random() % kPorts;
    const Plain plain{.dst = to == from ? kBroadcast : station(to),
                      .src = station(from),
                      .size = 60 + random() % 9000,
                      .serial = serial};
    if (send(node(from), make(plain))) {
      for (PortId port = 0; port < kPorts; ++port) {
        if (to == from ? port != from : port == to) sent[{from, port}].push_back(serial);
      }
    }
    if (random() % 2 == 0) core.poll(now);
    const PortId reader = random() % kPorts;
    note(reader, receive(node(reader), 0, random() % 3));
  }
  for (size_t round = 0; round < 200; ++round) {
    for (PortId port = 0; port < kPorts; ++port) note(port, drain(port));
  }
  EXPECT_TRUE(received == sent);
  EXPECT_GT(core.counters(0).tx_waits, 10U);
  EXPECT_EQ(drops(), Drops{});
}

}  // namespace
}  // namespace hicain::switching
