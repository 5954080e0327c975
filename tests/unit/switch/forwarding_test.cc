// Where frames go: learning, ageing, VLANs, priorities, and the drops counted at the ingress.
#include "switch/rig.h"

namespace hicain::switching {
namespace {

using namespace std::chrono_literals;
using namespace frames;

using Forwarding = SwitchRig;

TEST_F(Forwarding, FloodsUntilItHasLearnedTheDestination) {
  EXPECT_EQ(deliver(0, make({})), "123");
  EXPECT_EQ(deliver(1, make({.dst = station(0), .src = station(1), .size = 100})), "0");
  EXPECT_EQ(deliver(0, make({})), "1");

  const PortCounters& counters = core.counters(0);
  EXPECT_EQ(counters.rx_packets, 2U);
  EXPECT_EQ(counters.rx_bytes, 128U);
  EXPECT_EQ(counters.rx_flooded, 1U);
  EXPECT_EQ(counters.tx_packets, 1U);
  EXPECT_EQ(counters.tx_bytes, 100U);
  EXPECT_TRUE(settle() == kNever) << "an idle switch needs no timer";
}

TEST_F(Forwarding, FloodsBroadcastsAndMulticasts) {
  learn_stations();
  EXPECT_EQ(deliver(0, make({.dst = kBroadcast})), "123");
  EXPECT_EQ(deliver(0, make({.dst = {0x01, 0x00, 0x5e, 0, 0, 1}})), "123");
}

TEST_F(Forwarding, FollowsAStationThatMoves) {
  learn_stations();
  deliver(3, make({.dst = station(0), .src = station(1)}));
  EXPECT_EQ(deliver(0, make({})), "3");
  EXPECT_EQ(core.stations(now).size(), 4U);
}

TEST_F(Forwarding, ForgetsAStationThatHasBeenSilent) {
  learn_stations();
  now += Fdb::kAgeingTime - 1ns;
  EXPECT_EQ(deliver(0, make({})), "1");
  now += 1ns;
  ASSERT_EQ(core.stations(now).size(), 1U);
  EXPECT_EQ(core.stations(now)[0].mac, station(0));
  EXPECT_EQ(deliver(0, make({})), "123");
}

TEST_F(Forwarding, ForgetsTheStationsOfALinkThatGoesDown) {
  learn_stations();
  core.plug(1, nullptr);
  EXPECT_EQ(deliver(0, make({})), "23");
}

TEST_F(Forwarding, OnePortCannotCrowdOthersOutOfTheTable) {
  learn_stations();
  const auto speak = [&](unsigned number) { deliver(2, make({.src = station(number)})); };
  for (unsigned number = 0; number < Fdb::kEntriesPerPort; ++number) speak(100 + number);
  EXPECT_EQ(core.counters(2).fdb_full, 1U);
  deliver(3, make({.src = station(50)}));
  EXPECT_EQ(deliver(0, make({.dst = station(50)})), "3");

  now += Fdb::kAgeingTime;
  speak(60);
  EXPECT_EQ(deliver(0, make({.dst = station(60)})), "2");
}

TEST_F(Forwarding, LearnsEachVlanApartAndKeepsTheTag) {
  deliver(1, make({.dst = kBroadcast, .src = station(9), .tci = 10}));
  deliver(2, make({.dst = kBroadcast, .src = station(9), .tci = 20}));
  EXPECT_EQ(deliver(0, make({.dst = station(9), .tci = 10})), "1");
  EXPECT_EQ(deliver(0, make({.dst = station(9), .tci = 20})), "2");
  EXPECT_EQ(deliver(0, make({.dst = station(9)})), "123");
}

TEST_F(Forwarding, TheLaneComesFromTheDscpOrElseFromTheTag) {
  learn_stations();
  EXPECT_EQ(deliver(0, make_roce(0, 106), 3), "1");
  EXPECT_EQ(deliver(0, make({.tci = 5 << wire::kVlanPriorityShift}), 5), "1");
}

TEST_F(Forwarding, ADeferredIcrcStaysDeferred) {
  send(node(0), make_roce(), 0, Crc::kDeferred);
  settle();
  EXPECT_EQ(node(1).peek(0).crc, Crc::kDeferred);
}

TEST_F(Forwarding, CarriesTheLargestFrame) {
  EXPECT_EQ(deliver(0, make({.tci = 7, .size = kMaxFrameSize})), "123");
}

TEST_F(Forwarding, KeepsLinkLocalFramesButPassesSpanningTree) {
  Bytes pfc = make({.dst = {0x01, 0x80, 0xc2, 0, 0, 0x01}});
  wire::store_be<uint32_t>(&pfc[12], 0x8808'0101);
  EXPECT_EQ(deliver(0, pfc), "");
  EXPECT_EQ(deliver(0, make({.dst = {0x01, 0x80, 0xc2, 0, 0, 0x0e}})), "");
  EXPECT_EQ(deliver(0, make({.dst = {0x01, 0x80, 0xc2, 0, 0, 0x00}})), "123");
  EXPECT_EQ(core.counters(0).rx_link_local, 2U);
  EXPECT_EQ(core.counters(0).pfc_rx, 1U);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Forwarding, DropsRunts) {
  Bytes frame = make({.tci = 1});
  for (const size_t size : {17, 13, 1}) {
    frame.resize(size);
    EXPECT_EQ(deliver(0, frame), "");
  }
  EXPECT_EQ(drops(), (Drops{{"runt@0", 3}}));
}

// No ring can hold such a frame, but a socket can.
TEST_F(Forwarding, DropsOversizeFrames) {
  struct Giant final : Cable {
    [[nodiscard]] bool up() const override { return true; }
    std::span<uint8_t> reserve(Lane /*lane*/, size_t /*size*/) override { return {}; }
    void commit(Crc /*crc*/, Time /*due*/) override {}
    unsigned readable_lanes() override { return frame.empty() ? 0 : 1; }
    Frame peek(Lane /*lane*/) override { return {.bytes = frame}; }
    void pop(Lane /*lane*/) override { frame.clear(); }
    void flush() override {}
    Bytes frame = make({.size = kMaxFrameSize + 1});
  } giant;
  core.plug(0, &giant);
  EXPECT_TRUE(drain(1).empty());
  EXPECT_EQ(drops(), (Drops{{"oversize@0", 1}}));
}

TEST_F(Forwarding, DropsAndDoesNotLearnImpossibleSources) {
  EXPECT_EQ(deliver(0, make({.src = kBroadcast})), "");
  EXPECT_EQ(deliver(0, make({.src = {}})), "");
  EXPECT_EQ(drops(), (Drops{{"bad_source@0", 2}}));
  EXPECT_TRUE(core.stations(now).empty());
}

TEST_F(Forwarding, ADisabledPortNeitherSendsNorReceives) {
  learn_stations();
  core.set_enabled(1, false);
  EXPECT_EQ(deliver(0, make({})), "23");
  EXPECT_EQ(deliver(1, make({.dst = station(0), .src = station(1)})), "");
  EXPECT_EQ(drops(), (Drops{{"port_down@1", 1}}));
  core.set_enabled(1, true);
  EXPECT_EQ(deliver(1, make({.dst = station(0), .src = station(1)})), "0");
}

TEST_F(Forwarding, NeverSendsAFrameBackWhereItCameFrom) {
  learn_stations();
  EXPECT_EQ(deliver(1, make({.src = station(9)})), "");
  EXPECT_EQ(drops(), (Drops{{"same_port@1", 1}}));
}

TEST_F(Forwarding, WithNoOtherPortUpOnlyAUnicastIsLost) {
  for (const PortId port : {1, 2, 3}) core.plug(port, nullptr);
  deliver(0, make({}));
  deliver(0, make({.dst = kBroadcast}));
  EXPECT_EQ(drops(), (Drops{{"no_route@0", 1}}));
}

TEST(PlainWire, CarriesAnythingInItsOwnLane) {
  Switch joint(2, {.plain_wire = true});
  const std::array cables{make_queue_cable(64 << 10), make_queue_cable(64 << 10)};
  for (const PortId port : {0, 1}) {
    joint.set_mode(port, Mode::kInfiniBand);
    joint.plug(port, cables[port].first.get());
  }
  const frames::Bytes scrap{1, 2, 3};
  frames::send(*cables[1].second, scrap, kManagementLane);
  joint.poll(Time());
  EXPECT_EQ(frames::receive(*cables[0].second, kManagementLane), frames::Frames{scrap});
}

}  // namespace
}  // namespace hicain::switching
