// Two leaves and three spines, with one station on each leaf.
#include <deque>

#include "switch/rig.h"

namespace hicain::switching {
namespace {

using namespace frames;

class LeafSpine : public ::testing::Test {
 protected:
  static constexpr PortId kSpines = 3;
  static constexpr PortId kEdge = kSpines;

  LeafSpine() {
    for (size_t index = 0; index < 2 + kSpines; ++index) {
      mesh_.add(switches.emplace_back(kSpines + 1, Identity{.guid = Switch::guid_of(index)}));
    }
    for (PortId leaf = 0; leaf < 2; ++leaf) {
      stations[leaf] = plug(switches[leaf], kEdge);
      for (PortId spine = 0; spine < kSpines; ++spine) {
        switches[2 + spine].plug(leaf, plug(switches[leaf], spine));
        mesh_.join(switches[leaf], spine, switches[2 + spine], leaf);
      }
    }
  }

  // Returns how many copies reach the other station, and checks that none comes back.
  size_t deliver(unsigned from, const Bytes& frame) {
    send(*stations[from], frame);
    for (int round = 0; round < 10; ++round) {
      for (Switch& each : switches) each.poll(Time(std::chrono::hours(1)));
    }
    EXPECT_TRUE(receive(*stations[from]).empty());
    return receive(*stations[1 - from]).size();
  }
  void send_flows(unsigned count) {
    for (unsigned flow = 0; flow < count; ++flow) {
      Bytes frame = make_roce();
      wire::store_be<uint16_t>(&frame[34], 0xc000 + flow);
      EXPECT_EQ(deliver(0, frame), 1U);
    }
  }
  uint64_t carried(PortId spine) { return std::exchange(switches[2 + spine].counters(1).tx_packets, 0); }

  std::deque<Switch> switches;
  std::array<Cable*, 2> stations{};

 private:
  Cable* plug(Switch& owner, PortId port) {
    const auto& [near, far] = cables_.emplace_back(make_queue_cable(0));
    owner.plug(port, near.get());
    return far.get();
  }

  Mesh mesh_;
  std::deque<std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>>> cables_;
};

TEST_F(LeafSpine, AFloodArrivesOnceWhicheverCableIsDown) {
  for (PortId down = 0; down <= kSpines; ++down) {
    if (down < kSpines) switches[0].set_enabled(down, false);
    EXPECT_EQ(deliver(0, make({.dst = kBroadcast})), 1U);
    EXPECT_EQ(deliver(1, make({.dst = station(9), .src = station(1)})), 1U);
    switches[0].set_enabled(down, true);
  }
}

TEST_F(LeafSpine, SourcePortsSpreadOverTheSpinesThatLeadThere) {
  deliver(1, make({.dst = kBroadcast, .src = station(1)}));
  send_flows(300);
  for (PortId spine = 0; spine < kSpines; ++spine) EXPECT_NEAR(carried(spine), 100, 25);

  switches[1].set_enabled(2, false);
  send_flows(100);
  EXPECT_EQ(carried(0) + carried(1), 100U);
  EXPECT_EQ(switches[0].stations(Time(std::chrono::hours(1))).size(), 3U);
}

TEST_F(LeafSpine, AFlowKeepsToOneSpine) {
  deliver(1, make({.dst = kBroadcast, .src = station(1)}));
  for (uint32_t psn = 0; psn < 20; ++psn) deliver(0, make_roce(psn));
  EXPECT_EQ(std::max({carried(0), carried(1), carried(2)}), 20U);
}

}  // namespace
}  // namespace hicain::switching
