// The fault cable under a virtual clock: each fault, its rate and its seed, in both directions.
#include "base/fault_cable.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/queue_cable.h"
#include "support/cable_frames.h"

namespace hicain::frames {
namespace {

using namespace std::chrono_literals;

enum class Direction : uint8_t { kOut, kIn };

struct Link {
  Link(Direction direction, const FaultSettings& settings)
      : faulty(*ends.first, settings, now),
        sender(direction == Direction::kOut ? faulty : *ends.second),
        receiver(direction == Direction::kOut ? *ends.second : faulty) {}

  Frames receive_after(Duration wait) {
    faulty.advance(now);
    now += wait;
    Frames received;
    do {
      append(received, receive(receiver));
    } while (faulty.advance(now) || receiver.readable_lanes() != 0);
    return received;
  }

  // Carries the frames in batches, and waits for the last of them.
  Frames carry(const Frames& sent, size_t batch = 16, Crc crc = Crc::kPresent) {
    Frames received;
    for (size_t at = 0; at < sent.size(); ++at) {
      EXPECT_TRUE(send(sender, sent[at], 0, crc));
      if (at % batch == 0) append(received, receive_after(0s));
    }
    append(received, receive_after(1s));
    return received;
  }

  std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>> ends = make_queue_cable(64 << 10);
  Time now{1h};
  FaultCable faulty;
  Cable& sender;
  Cable& receiver;
};

Frames numbered(uint32_t count) {
  Frames all;
  for (uint32_t serial = 0; serial < count; ++serial) all.push_back(make({.serial = serial}));
  return all;
}

Frames roce_frames(uint32_t count) {
  Frames all;
  for (uint32_t psn = 0; psn < count; ++psn) all.push_back(make_roce(psn));
  return all;
}

// Within four standard deviations.
void expect_rate(uint64_t count, size_t trials, double chance) {
  EXPECT_NEAR(count, trials * chance, 4 * std::sqrt(trials * chance));
}

class FaultCableTest : public ::testing::TestWithParam<Direction> {};

TEST_P(FaultCableTest, WithNoFaultsChangesNothing) {
  EXPECT_EQ(Link(GetParam(), {}).carry(numbered(100)), numbered(100));
}

TEST_P(FaultCableTest, DropsAtItsRateAndCountsEachDrop) {
  for (const double chance : {0.01, 0.3, 1.0}) {
    Link link(GetParam(), {.drop = chance});
    const Frames received = link.carry(numbered(10'000));
    expect_rate(link.faulty.counters().dropped, 10'000, chance);
    EXPECT_EQ(received.size() + link.faulty.counters().dropped, 10'000U);
    EXPECT_TRUE(std::ranges::is_sorted(received, {}, serial_of));
  }
}

TEST_P(FaultCableTest, ADuplicateFollowsItsOriginal) {
  Link link(GetParam(), {.duplicate = 0.1});
  Frames received = link.carry(numbered(5000));
  expect_rate(link.faulty.counters().duplicated, 5000, 0.1);
  EXPECT_EQ(received.size(), 5000 + link.faulty.counters().duplicated);
  received.erase(std::unique(received.begin(), received.end()), received.end());
  EXPECT_TRUE(received == numbered(5000));
}

TEST_P(FaultCableTest, ReorderingSwapsNeighbours) {
  Link link(GetParam(), {.reorder = 0.05});
  Frames received = link.carry(numbered(5000));
  uint64_t swaps = 0;
  for (size_t at = 1; at < received.size(); ++at) {
    if (serial_of(received[at - 1]) < serial_of(received[at])) continue;
    std::swap(received[at - 1], received[at]);
    ++swaps;
  }
  EXPECT_TRUE(received == numbered(5000));
  EXPECT_EQ(swaps, link.faulty.counters().reordered);
  expect_rate(swaps, 5000, 0.05);
}

TEST_P(FaultCableTest, AFrameThatNothingOvertakesStillArrives) {
  Link link(GetParam(), {.reorder = 1});
  send(link.sender, make({}));
  EXPECT_TRUE(link.receive_after(0s).empty());
  EXPECT_TRUE(link.faulty.deadline() == link.now + FaultCable::kReorderWait);
  EXPECT_EQ(link.receive_after(FaultCable::kReorderWait), Frames{make({})});
}

TEST_P(FaultCableTest, DelaysByExactlyTheTimeSet) {
  Link link(GetParam(), {.delay = 5ms});
  send(link.sender, make({}));
  EXPECT_TRUE(link.receive_after(5ms - 1ns).empty());
  EXPECT_TRUE(link.faulty.deadline() == link.now + 1ns);
  EXPECT_EQ(link.receive_after(1ns), Frames{make({})});
  EXPECT_TRUE(link.faulty.deadline() == kNever);
  EXPECT_EQ(link.faulty.counters().delayed, 1U);
}

TEST_P(FaultCableTest, ClearingReleasesHeldFrames) {
  Link link(GetParam(), {.delay = 10s});
  EXPECT_TRUE(link.carry(numbered(10)).empty());
  link.faulty.set({});
  EXPECT_EQ(link.receive_after(0s), numbered(10));
  EXPECT_FALSE(link.faulty.holds_frames());
}

TEST_P(FaultCableTest, PushesBackAndLosesNothing) {
  Link link(GetParam(), {.delay = 1us});
  Frames sent;
  do {
    append(sent, fill(link.sender, {.size = 9000, .serial = static_cast<uint32_t>(sent.size())}));
    ASSERT_LT(sent.size(), 2000U);
  } while (link.faulty.advance(link.now));
  Frames received;
  while (link.faulty.holds_frames()) append(received, link.receive_after(1us));
  EXPECT_TRUE(received == sent);
}

// A blank ICRC that stayed deferred would be filled in later, over the damage, and hide it.
TEST_P(FaultCableTest, SealsADeferredIcrcAndThenFlipsOneBitUnderIt) {
  Link link(GetParam(), {.corrupt = 1});
  for (const Bytes& frame : roce_frames(500)) {
    send(link.sender, frame, 0, Crc::kDeferred);
    link.faulty.advance(link.now);
    ASSERT_EQ(link.receiver.peek(0).crc, Crc::kPresent);
    const Bytes damaged = receive(link.receiver).at(0);
    const Bytes intact = sealed(frame);
    int flipped = 0;
    for (size_t at = 0; at < intact.size(); ++at) flipped += std::popcount<uint8_t>(intact[at] ^ damaged[at]);
    ASSERT_EQ(flipped, 1);
    wire::Packet packet;
    ASSERT_EQ(wire::parse_roce(damaged, packet), wire::Parsed::kRoce);
    ASSERT_FALSE(wire::icrc_is_right(packet, damaged));
  }
  EXPECT_EQ(link.faulty.counters().corrupted, 500U);
}

TEST_P(FaultCableTest, DiscardsCorruptFramesThatHaveNoIcrc) {
  Link link(GetParam(), {.corrupt = 0.1});
  const Frames received = link.carry(numbered(5000));
  expect_rate(link.faulty.counters().fcs_errors, 5000, 0.1);
  EXPECT_EQ(received.size() + link.faulty.counters().fcs_errors, 5000U);
  for (const Bytes& frame : received) ASSERT_EQ(frame, make({.serial = serial_of(frame)}));
}

TEST_P(FaultCableTest, TheSeedAloneDecidesTheResult) {
  FaultSettings settings{.drop = 0.05, .corrupt = 0.05, .duplicate = 0.05, .reorder = 0.05, .seed = 7};
  const Frames sent = roce_frames(1000);
  Link link(GetParam(), settings);
  const Frames first = link.carry(sent, 1, Crc::kDeferred);

  // Neither the batches nor the traffic on other lanes and in the other direction may matter.
  link.faulty.set(settings);
  for (const Bytes& frame : numbered(10)) {
    send(link.sender, frame, 5);
    send(link.receiver, frame);
  }
  Frames second;
  for (size_t at = 0; at < sent.size(); ++at) {
    send(link.sender, sent[at], 0, Crc::kDeferred);
    if (at % 100 != 99) continue;
    link.faulty.advance(link.now);
    append(second, receive(link.receiver));
  }
  link.faulty.advance(link.now + 1s);
  append(second, receive(link.receiver));
  EXPECT_TRUE(second == first);

  ++settings.seed;
  EXPECT_FALSE(Link(GetParam(), settings).carry(sent, 1, Crc::kDeferred) == first);
}

INSTANTIATE_TEST_SUITE_P(Both, FaultCableTest, ::testing::Values(Direction::kOut, Direction::kIn),
                         [](const auto& test) { return test.param == Direction::kOut ? "Out" : "In"; });

}  // namespace
}  // namespace hicain::frames
