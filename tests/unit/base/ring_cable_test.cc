// Ring cables: order, credit, wake-ups, and a peer that writes nonsense into the shared memory.
#include "base/ring_cable.h"

#include <gtest/gtest.h>

#include <random>

#include "support/cable_frames.h"

namespace hicain::frames {
namespace {

// The memory has exactly the stated size, so the sanitizer sees any access beyond it.
struct Rings {
  static constexpr size_t kLaneBytes = size_t{32} << 10;
  struct alignas(RingCable::kAlignment) Block {
    std::array<uint8_t, RingCable::kAlignment> bytes;
  };

  std::vector<Block> blocks = std::vector<Block>(RingCable::memory_size(kLaneBytes) / sizeof(Block));
  std::span<uint8_t> memory{reinterpret_cast<uint8_t*>(blocks.data()), blocks.size() * sizeof(Block)};
  unsigned near_wakeups = 0;
  unsigned far_wakeups = 0;
  RingCable near{memory.data(), kLaneBytes, RingCable::End::kFirst, [this] { ++far_wakeups; }};
  RingCable far{memory.data(), kLaneBytes, RingCable::End::kSecond, [this] { ++near_wakeups; }};

  std::span<uint32_t> words() { return {reinterpret_cast<uint32_t*>(memory.data()), memory.size() / 4}; }

  // The words that `action` changes. This finds indexes and lengths with no knowledge of the layout.
  std::vector<uint32_t*> words_changed_by(const std::function<void()>& action) {
    const std::span<uint32_t> now = words();
    const std::vector<uint32_t> before(now.begin(), now.end());
    action();
    std::vector<uint32_t*> changed;
    for (size_t at = 0; at < before.size(); ++at) {
      if (now[at] != before[at]) changed.push_back(&now[at]);
    }
    return changed;
  }
};

class RingCableTest : public ::testing::Test, public Rings {};

TEST_F(RingCableTest, FramesOfAnySizeArriveWholeAndInOrderOnEveryLane) {
  std::mt19937 random(1);
  std::array<Frames, kLanes> sent;
  std::array<Frames, kLanes> received;
  for (uint32_t serial = 0; serial < 2000; ++serial) {
    const Lane lane = random() % kLanes;
    const Bytes frame = make({.size = 18 + random() % (kMaxFrameSize - 17), .serial = serial});
    if (send(near, frame, lane)) sent[lane].push_back(frame);
    const Lane drained = random() % kLanes;
    append(received[drained], receive(far, drained, random() % 3));
  }
  for (Lane lane = 0; lane < kLanes; ++lane) {
    append(received[lane], receive(far, lane));
    EXPECT_GT(sent[lane].size(), 50U);
    EXPECT_TRUE(received[lane] == sent[lane]) << "lane " << lane;
  }
}

TEST_F(RingCableTest, IndexesWrapAfterFourGibibytes) {
  for (uint32_t serial = 0; serial < (uint64_t{1} << 32) / kMaxFrameSize + 100; ++serial) {
    const std::span<uint8_t> room = near.reserve(0, kMaxFrameSize);
    if (room.empty()) FAIL() << "no credit for frame " << serial;
    wire::store_be(room.data(), serial);
    near.commit(Crc::kPresent, {});
    near.flush();
    const Frame frame = far.peek(0);
    if (frame.bytes.empty() || wire::load_be<uint32_t>(frame.bytes.data()) != serial) FAIL() << serial;
    far.pop(0);
    far.flush();
  }
}

TEST_F(RingCableTest, OnlyCommittedAndFlushedFramesArrive) {
  const Bytes frame = make({});
  EXPECT_FALSE(near.reserve(3, 100).empty());
  ASSERT_TRUE(send_frame(near, 3, {.bytes = frame, .crc = Crc::kDeferred}));
  EXPECT_EQ(far.readable_lanes(), 0U);
  near.flush();
  EXPECT_EQ(far.readable_lanes(), lane_bit(3));
  EXPECT_EQ(far.peek(3).crc, Crc::kDeferred);
  EXPECT_EQ(receive(far, 3), Frames{frame});
  EXPECT_EQ(near.readable_lanes(), 0U);
}

TEST_F(RingCableTest, RefusesEmptyAndOversizeFrames) {
  for (const size_t size : {size_t{0}, kMaxFrameSize + 1}) {
    EXPECT_TRUE(near.reserve(0, size).empty());
    near.commit(Crc::kPresent, {});
  }
  near.flush();
  EXPECT_EQ(far.readable_lanes(), 0U);
}

TEST_F(RingCableTest, AFullLaneHoldsUpNoOtherLaneOrDirection) {
  const Frames sent = fill(near);
  EXPECT_TRUE(send(near, make({}), 1));
  EXPECT_TRUE(send(near, make({}), kManagementLane));
  EXPECT_TRUE(send(far, make({})));
  EXPECT_EQ(receive(far), sent);
  EXPECT_TRUE(send(near, make({})));
}

TEST_F(RingCableTest, WakesASleeperOnceAndNobodyElse) {
  send(near, make({}));
  EXPECT_EQ(far_wakeups, 0U);
  EXPECT_FALSE(far.prepare_sleep()) << "the frame is news";
  far.end_sleep();
  EXPECT_TRUE(far.prepare_sleep()) << "a frame that was left waiting is not";
  send(near, make({}));
  send(near, make({}));
  EXPECT_EQ(far_wakeups, 1U);
}

TEST_F(RingCableTest, CreditWakesOnlyASenderThatWasRefused) {
  send(near, make({}));
  ASSERT_TRUE(near.prepare_sleep());
  receive(far);
  EXPECT_EQ(near_wakeups, 0U);
  near.end_sleep();

  fill(near);
  ASSERT_TRUE(near.prepare_sleep());
  receive(far);
  EXPECT_EQ(near_wakeups, 1U);
}

TEST_F(RingCableTest, AnAnnouncedStallWakesASenderThatWaits) {
  fill(near);
  ASSERT_TRUE(near.prepare_sleep());
  far.announce_stall(true);
  EXPECT_EQ(near_wakeups, 1U);
  EXPECT_TRUE(near.peer_stalled());
  far.announce_stall(false);
  EXPECT_FALSE(near.peer_stalled());
}

TEST(RingCablePeer, AnImpossibleLengthTakesTheCableDown) {
  for (const uint32_t length : {0U, 5000U, uint32_t{kMaxFrameSize + 1}, ~0U}) {
    Rings rings;
    rings.near.reserve(0, 100);
    *rings.words_changed_by([&] { rings.near.commit(Crc::kPresent, {}); }).at(0) = length;
    rings.near.flush();
    EXPECT_TRUE(receive(rings.far).empty()) << length;
    EXPECT_FALSE(rings.far.up());
    EXPECT_TRUE(rings.far.reserve(0, 64).empty());
  }
}

TEST_F(RingCableTest, ALengthThatChangesAfterItsCheckIsIgnored) {
  near.reserve(0, 100);
  uint32_t* length = words_changed_by([&] { near.commit(Crc::kPresent, {}); }).at(0);
  send(near, make({}));
  ASSERT_EQ(far.peek(0).bytes.size(), 100U);
  *length = 9000;
  far.pop(0);
  EXPECT_EQ(receive(far), Frames{make({})});
}

TEST(RingCablePeer, AnImpossibleProducerIndexTakesTheCableDown) {
  for (const uint32_t index : {1U, uint32_t{2 * Rings::kLaneBytes}, -64U}) {
    Rings rings;
    send_frame(rings.near, 0, {.bytes = make({})});
    for (uint32_t* word : rings.words_changed_by([&] { rings.near.flush(); })) *word = index;
    EXPECT_EQ(rings.far.readable_lanes(), 0U);
    EXPECT_FALSE(rings.far.up()) << index;
  }
}

TEST_F(RingCableTest, CreditForFramesNeverSentTakesTheCableDown) {
  fill(near);
  for (uint32_t* word : words_changed_by([&] { receive(far); })) *word += kLaneBytes;
  EXPECT_FALSE(send(near, make({})));
  EXPECT_NE(near.violation().find("consumer index"), std::string_view::npos);
}

TEST(RingCablePeer, ScribblingNeverLeadsOutsideTheMemory) {
  unsigned taken_down = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    Rings rings;
    const auto inside = [&](std::span<const uint8_t> bytes) {
      return bytes.empty() || (bytes.size() <= kMaxFrameSize && bytes.data() >= rings.memory.data() &&
                               &bytes.back() <= &rings.memory.back());
    };
    for (unsigned round = 0; round < 200 && rings.near.up(); ++round) {
      const Lane lane = random() % 2;
      send(rings.far, Bytes(1 + random() % kMaxFrameSize), lane);
      receive(rings.far, lane);
      // The indexes come first in memory. Small multiples of the alignment get past more checks.
      const size_t reach = random() % 4 == 0 ? 128 : rings.words().size();
      rings.words()[random() % reach] = random() % 2 == 0 ? random() : random() % 512 * RingCable::kAlignment;

      rings.near.readable_lanes();
      ASSERT_TRUE(inside(rings.near.peek(lane).bytes)) << "seed " << seed;
      rings.near.pop(lane);
      ASSERT_TRUE(inside(rings.near.reserve(lane, 1 + random() % kMaxFrameSize))) << "seed " << seed;
      rings.near.commit(Crc::kPresent, {});
      rings.near.flush();
    }
    taken_down += rings.near.up() ? 0 : 1;
  }
  EXPECT_GT(taken_down, 50U);
}

}  // namespace
}  // namespace hicain::frames
