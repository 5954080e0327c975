// Devices of the daemon's own: who is polled, and what their plugs are told. The test turns the agenda
// itself.
#include "fabric/fabric.h"
#include "fabric/lab_text.h"
#include "support/cable_frames.h"

namespace hicain::fabric {
namespace {

using namespace std::chrono_literals;
using namespace frames;
using ::testing::ElementsAre;

struct Device final : Task {
  explicit Device(Agenda& agenda) : Task(agenda) {}

  Outcome poll(Time /*now*/) override {
    ++polls;
    if (reads) append(received, receive(plug));
    while (to_send > 0 && send(plug, make({.size = 9000, .serial = to_send}))) --to_send;
    return {.deadline = std::exchange(deadline, kNever)};
  }
  bool prepare_sleep() override { return !std::exchange(has_late_news, false); }

  Plug plug{*this, [this] { links.push_back(plug.up()); }};
  std::vector<bool> links;
  Frames received;
  unsigned polls = 0;
  uint32_t to_send = 0;
  bool reads = true;
  bool has_late_news = false;
  Time deadline = kNever;
};

class Devices : public ::testing::Test {
 protected:
  void SetUp() override {
    for (unsigned node = 1; node <= 3; ++node) {
      ASSERT_TRUE(port(node).attach_device(devices.emplace_back(fabric.agenda()).plug));
    }
    send(devices[1].plug, make({.dst = kBroadcast, .src = station(1)}));
    settle();
    for (Device& device : devices) {
      device.polls = 0;
      device.links.clear();
      device.received.clear();
    }
  }

  Port& port(unsigned node) { return fabric.port(fabric.topology().socket_of({.node = node})); }
  void settle() {
    while (fabric.agenda().run_round(now) || fabric.agenda().has_news()) {
    }
  }

  std::unique_ptr<runtime::EventLoop> loop = runtime::EventLoop::create().value();
  Fabric fabric{*loop, lab("nodes: 3\nleaf-spine: {leaves: 3, spines: 2}")};
  std::deque<Device> devices;
  Time now = runtime::now();
};

TEST_F(Devices, OnlyThoseWithNewsArePolled) {
  send(devices[0].plug, make({}));
  settle();
  EXPECT_THAT(devices[1].received, ElementsAre(make({})));
  EXPECT_EQ(devices[0].polls + devices[2].polls, 0U);
  EXPECT_EQ(fabric.agenda().prepare_sleep(), kNever);
}

TEST_F(Devices, ASenderThatWasRefusedIsWokenByCredit) {
  devices[1].reads = false;
  devices[0].to_send = 500;
  devices[0].wake();
  settle();
  EXPECT_GT(devices[0].to_send, 0U);
  devices[1].reads = true;
  devices[1].wake();
  settle();
  ASSERT_EQ(devices[1].received.size(), 500U);
  EXPECT_TRUE(std::ranges::is_sorted(devices[1].received, std::greater(), serial_of));
}

TEST_F(Devices, ADeadlineOrLateNewsBringsAnotherPoll) {
  Device& device = devices[2];
  device.deadline = now + 1ms;
  device.wake();
  settle();
  EXPECT_EQ(fabric.agenda().prepare_sleep(), now + 1ms);
  EXPECT_EQ(device.polls, 1U);
  now += 1ms;
  device.has_late_news = true;
  settle();
  EXPECT_EQ(device.polls, 3U);
}

TEST_F(Devices, NewTermsKeepTheLinkAndANewModeReplacesIt) {
  Device& device = devices[0];
  fabric.configure({{{0, 0}, {.line = {.rate = kGbps}, .qos = {.pfc = 8}}}});
  EXPECT_EQ(device.plug.terms().qos.pfc, 8);
  EXPECT_EQ(devices[1].plug.terms().reference_rate, kGbps);
  ASSERT_TRUE(fabric.set_mode({0, 0}, LinkMode::kInfiniBand));
  EXPECT_EQ(device.plug.mode(), LinkMode::kInfiniBand);
  port(1).set_enabled(false);
  EXPECT_THAT(device.links, ElementsAre(true, false, true, false));
}

TEST_F(Devices, ALinkThatItsDeviceEndsStaysDownUntilItIsAskedBack) {
  Plug& plug = devices[0].plug;
  for (const bool come_back : {false, true}) {
    plug.retrain(come_back);
    EXPECT_NE(plug.up(), come_back);
    loop->dispatch(loop->wait(runtime::now() + 60s));
    EXPECT_EQ(plug.up(), come_back);
  }
}

TEST_F(Devices, APortSaysWhenItsSenderFallsShortOfTheRateUntilThatChanges) {
  fabric.configure({{{0, 0}, {.line = {.rate = 100 * kGbps}}}});
  const Bytes frame = make({});
  const auto send_late = [&](Duration interval) {
    for (int count = 0; count < 20; ++count) {
      now += interval;
      send_frame(devices[0].plug, 0, {.bytes = frame, .due = now - 15ms});
      devices[0].plug.flush();
      settle();
    }
  };
  send_late(500ms);
  EXPECT_GE(fabric.core(0).counters(0).behind, 200ms);
  EXPECT_EQ(port(1).shortfall(), std::nullopt);
  send_late(20ms);
  EXPECT_THAT(port(1).shortfall().value_or(""), ::testing::HasSubstr("cannot keep up with a rate of 100G"));
  fabric.configure({{{0, 0}, {.line = {.rate = kGbps}}}});
  EXPECT_EQ(port(1).shortfall(), std::nullopt);
}

TEST_F(Devices, APortTakesOneAndIsFreeWhenItHasGone) {
  Device another(fabric.agenda());
  EXPECT_FALSE(port(3).attach_device(another.plug));
  devices.pop_back();
  settle();
  EXPECT_TRUE(port(3).attach_device(another.plug));
  EXPECT_TRUE(another.plug.up());
}

}  // namespace
}  // namespace hicain::fabric
