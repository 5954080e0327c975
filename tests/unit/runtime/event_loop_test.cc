// The event loop's promises about timers, watches and wake-ups.
#include "runtime/event_loop.h"

#include <gtest/gtest.h>

namespace hicain::runtime {
namespace {

using namespace std::chrono_literals;

class EventLoopTest : public ::testing::Test {
 protected:
  std::unique_ptr<EventLoop> loop = EventLoop::create().value();
};

TEST_F(EventLoopTest, TimersFireInOrderNotEarlyAndNotOnceCancelled) {
  std::string fired;
  Timer first(*loop, [&] { fired += '1'; });
  Timer second(*loop, [&] { fired += '2'; });
  Timer cancelled(*loop, [&] { fired += 'x'; });
  const Time start = now();
  cancelled.start(1ms);
  first.start(1h);
  first.start(2ms);
  second.start(4ms);
  cancelled.cancel();
  while (fired.size() < 2) loop->dispatch(loop->wait(kNever));
  EXPECT_EQ(fired, "12");
  EXPECT_TRUE(now() - start >= 4ms);
  EXPECT_EQ(loop->wait(Time{}).count, 0U) << "the loop would spin";
}

TEST_F(EventLoopTest, ATimerMayDestroyItself) {
  std::unique_ptr<Timer> timer;
  timer = std::make_unique<Timer>(*loop, [&] { timer.reset(); });
  timer->start(0s);
  loop->dispatch(loop->wait(kNever));
  EXPECT_EQ(timer, nullptr);
}

TEST_F(EventLoopTest, AWatchThatEndsDuringADispatchIsNotCalled) {
  const std::array bells = {make_bell(), make_bell()};
  std::vector<Watch> watches;
  unsigned calls = 0;
  for (const Fd& bell : bells) {
    watches.push_back(loop->watch(bell.get(), kBellEvents, [&](uint32_t) {
      watches.clear();
      ++calls;
    }));
    ring_bell(bell);
  }
  loop->poll();
  EXPECT_EQ(calls, 1U);
}

TEST_F(EventLoopTest, EachWakeEndsOneWait) {
  for (int round = 0; round < 3; ++round) {
    loop->wake();
    EXPECT_EQ(loop->wait(kNever).count, 1U);
    const Time deadline = now() + 1ms;
    EXPECT_EQ(loop->wait(deadline).count, 0U);
    EXPECT_TRUE(now() >= deadline);
  }
}

}  // namespace
}  // namespace hicain::runtime
