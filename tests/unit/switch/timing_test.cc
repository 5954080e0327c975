// Ports with a rate: when frames leave, and what the buffer, ECN, pauses and the watchdog do to them.
#include "switch/rig.h"

namespace hicain::switching {
namespace {

using namespace frames;
using namespace std::chrono_literals;

class Timing : public SwitchRig {
 protected:
  static constexpr size_t kSize = 1000 - kEthernetOverhead;  // 8 us
  static constexpr PortId kSink = 1;

  Timing() {
    learn_stations();
    settings.line.rate = kGbps;
  }

  void configure() {
    for (PortId port = 0; port < kPorts; ++port) core.configure(port, settings);
  }
  void put(PortId from, unsigned count, uint16_t priority = 0) {
    for (unsigned serial = 0; serial < count; ++serial) {
      const Plain plain{.src = station(from), .tci = priority << 13, .size = kSize, .serial = serial};
      ASSERT_TRUE(send(node(from), make(plain), priority));
    }
  }
  void pause(PortId from, uint16_t quanta) {
    const auto frame = wire::emit_pause({.priorities = 1, .quanta = {quanta}}, station(from));
    send(node(from), {frame.begin(), frame.end()}, kManagementLane);
    settle();
  }
  // Polls at every deadline, and returns when the sink's frames were due, in microseconds from the start.
  std::vector<int64_t> run_for(Duration duration, Lane lane = 0) {
    std::vector<int64_t> times;
    const Time start = now;
    for (Time next = settle(); now < start + duration; next = settle()) {
      for (; !node(kSink).peek(lane).bytes.empty(); node(kSink).pop(lane)) {
        times.push_back((node(kSink).peek(lane).due - start) / 1us);
      }
      node(kSink).flush();
      now = std::min(next, start + duration);
    }
    return times;
  }

  PortSettings settings;
};

TEST_F(Timing, AFrameIsStoredAndForwardedAtTheLinesRate) {
  settings.line.delay = 100us;
  configure();
  put(0, 3);
  EXPECT_EQ(run_for(1ms), (std::vector<int64_t>{116, 124, 132}));
}

TEST_F(Timing, ASwitchThatRunsLatePlaysWhatItMissed) {
  configure();
  put(0, 20);
  put(2, 20);
  settle();
  now += 1s;
  const auto times = run_for(1us);
  ASSERT_EQ(times.size(), 40U);
  EXPECT_EQ(times.back() - times.front(), 39 * 8);
  EXPECT_EQ(core.counters(kSink).priorities[0].peak_queue, 20 * kSize);
}

TEST_F(Timing, ALossyQueueTakesItsShareOfTheBufferAndDropsTheRest) {
  configure();
  core.set_buffer({.size = 40 * kSize, .alpha = 1});
  put(0, 50);
  put(2, 50);
  const size_t received = run_for(1ms).size();
  EXPECT_EQ(drops(), (Drops{{"buffer_full@1", 100 - received}}));
  EXPECT_NEAR(core.counters(kSink).priorities[0].peak_queue, 19 * kSize, kSize);
}

TEST_F(Timing, AReceiverThatIsOffTheCpuFillsNoQueue) {
  configure();
  core.set_buffer({.size = 10 * kSize});
  for (int round = 0; round < 2; ++round, now += 1ms, settle()) {
    put(0, 50);
    settle();
  }
  EXPECT_EQ(drain(kSink).size(), 100U);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Timing, OnlyFramesThatLeaveALongQueueAreMarked) {
  const size_t size = make_roce().size();
  settings.ecn = {.enabled = true, .min_bytes = 10 * size, .max_bytes = 10 * size};
  settings.qos.pfc = 1;
  configure();
  pause(kSink, wire::kLongestPause);
  for (uint32_t psn = 0; psn < 30; ++psn)
    send(node(0), make_roce(psn, psn == 0 ? wire::kNotEct : wire::kEct0));
  settle();
  now += 1s;
  std::string marks;
  for (const Bytes& frame : drain(kSink)) marks += std::to_string(frame[15]);
  EXPECT_EQ(marks, "0" + std::string(18, '3') + std::string(11, '2'));
  EXPECT_EQ(core.counters(kSink).ecn_marked, 18U);
}

TEST_F(Timing, ASenderIsPausedAtTheThresholdAndResumedBelowIt) {
  settings.qos.pfc = 1;
  settings.pause_threshold = 10 * kSize;
  settings.headroom = 4 * kSize;
  configure();
  node(0).announce_obeyed_pauses(1);
  pause(kSink, 10'000);  // 5.12 ms
  put(0, 40);
  EXPECT_TRUE(run_for(5ms).empty());
  EXPECT_EQ(core.queued_bytes(kSink, 0), 12 * kSize);
  EXPECT_EQ(core.pausing(0), 1);
  EXPECT_EQ(run_for(1ms).size(), 40U);
  const Frames pauses = receive(node(0), kManagementLane);
  EXPECT_EQ(wire::parse_pause(pauses.front())->quanta[0], wire::kLongestPause);
  EXPECT_EQ(wire::parse_pause(pauses.back())->quanta[0], 0);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Timing, HeadroomMustCoverTheCablesRoundTrip) {
  settings.qos.pfc = 1;
  settings.line.delay = 100us;
  settings.pause_threshold = kSize;
  node(0).announce_obeyed_pauses(1);
  for (const auto headroom : {std::optional<size_t>(), std::optional(20 * kSize)}) {
    settings.headroom = headroom;
    configure();
    pause(kSink, 10'000);
    put(0, 40);
    run_for(20ms);
    EXPECT_EQ(drops(), headroom ? (Drops{{"headroom_full@0", 7}}) : Drops{});
  }
}

TEST_F(Timing, APauseOnALossyPriorityIsCountedAndIgnored) {
  configure();
  pause(kSink, wire::kLongestPause);
  put(0, 1);
  EXPECT_EQ(run_for(1ms).size(), 1U);
  EXPECT_EQ(core.counters(kSink).priorities[0].pfc_rx, 1U);
}

TEST_F(Timing, APortWithNoRateObeysAPauseToo) {
  settings = {.qos = {.pfc = 1}};
  configure();
  pause(kSink, 10'000);  // 51 us at the nominal rate
  put(0, 2);
  EXPECT_EQ(run_for(1ms), (std::vector<int64_t>{51, 51}));
  EXPECT_EQ(deliver(0, make({})), "1");
  EXPECT_EQ(settle(), kNever);
}

TEST_F(Timing, TheWatchdogDropsAQueueThatStaysPaused) {
  settings.qos.pfc = 1;
  settings.watchdog = 10ms;
  configure();
  pause(kSink, wire::kLongestPause);
  put(0, 5);
  run_for(9ms);
  EXPECT_EQ(drops(), Drops{});
  run_for(2ms);
  put(0, 1);
  run_for(1ms);
  EXPECT_EQ(drops(), (Drops{{"watchdog@1", 6}}));
  EXPECT_EQ(core.counters(kSink).priorities[0].watchdog_trips, 1U);
  pause(kSink, 0);
  put(0, 1);
  EXPECT_EQ(run_for(1ms).size(), 1U);
}

TEST_F(Timing, AStrictPriorityGoesFirst) {
  configure();
  put(0, 20);
  put(2, 20, 6);
  EXPECT_EQ(run_for(1ms, 6).back(), 8 * 22);
}

TEST_F(Timing, AClassThatHadThePortToItselfOwesNothing) {
  configure();
  put(0, 50);
  run_for(1ms);
  put(0, 20);
  put(2, 20, 1);
  EXPECT_LT(run_for(1ms).at(5), 8 * 24);
}

TEST_F(Timing, APortWithNoRateFeedsEachPortAtItsOwn) {
  configure();
  core.configure(0, {});
  for (unsigned count = 0; count < 20; ++count)
    send(node(0), make({.dst = station(1 + count % 2), .size = kSize}));
  EXPECT_EQ(run_for(1ms).back(), 8 * 10);
  EXPECT_EQ(core.counters(kSink).priorities[0].peak_queue, 0U);
}

TEST_F(Timing, ALosslessFloodTakesHeadroomOnlyOnce) {
  settings.qos.pfc = 1;
  settings.pause_threshold = kSize;
  settings.headroom = 3 * kSize;
  configure();
  node(0).announce_obeyed_pauses(1);
  for (PortId port = 1; port < kPorts; ++port) pause(port, 1000);
  for (unsigned count = 0; count < 10; ++count) send(node(0), make({.dst = kBroadcast, .size = kSize}));
  EXPECT_EQ(run_for(1ms).size(), 10U);
  EXPECT_EQ(drops(), Drops{});
}

TEST_F(Timing, TheSwitchSaysWhichPausesItObeys) {
  settings.qos.pfc = 0b1000;
  configure();
  EXPECT_EQ(node(0).obeyed_pauses(), 0b1000);
}

TEST_F(Timing, ALinkThatGoesDownGivesItsBufferBack) {
  settings.qos.pfc = 1;
  settings.pause_threshold = 2 * kSize;
  configure();
  node(0).announce_obeyed_pauses(1);
  pause(kSink, wire::kLongestPause);
  put(0, 4);
  run_for(1ms);
  core.set_enabled(kSink, false);
  EXPECT_EQ(core.pausing(0), 0);
  EXPECT_EQ(drops(), (Drops{{"link_down@1", 4}}));
  EXPECT_EQ(settle(), kNever);
}

}  // namespace
}  // namespace hicain::switching
