// The function as its driver sees it: registers, commands, the event queue and the Ethernet queues.
#include <gtest/gtest.h>

#include "support/script.h"
#include "wire/icrc.h"

namespace hicain::test {
namespace {

struct Function : Connection, testing::Test {};

TEST_F(Function, TheLinkRegisterFollowsTheCable) {
  for (const bool up : {true, false, true}) {
    a.plug.plugged = up;
    fabric.settle();
    EXPECT_TRUE(a.take_interrupt(HICAIN_VECTOR_LINK));
    EXPECT_EQ(a.device.read_register(HICAIN_REG_LINK), up ? HICAIN_LINK_UP : 0);
  }
  EXPECT_EQ(a.counter(HICAIN_COUNTER_link_down_events), 1);
}

TEST_F(Function, CommandsSayWhyTheyAreRefused) {
  const auto create_cq = [&](uint32_t id, uint32_t entries, uint32_t stride = sizeof(hicain_cqe)) {
    return a.run(HICAIN_CMD_CREATE_CQ, id, {.ring = {a.describe(ma), entries, stride}});
  };
  EXPECT_EQ(create_cq(qa.send_cq->number, 4), HICAIN_EXISTS);
  EXPECT_EQ(create_cq(HICAIN_MAX_CQ, 4), HICAIN_INVALID);
  EXPECT_EQ(create_cq(99, 3), HICAIN_INVALID);
  EXPECT_EQ(create_cq(99, 4, 32), HICAIN_INVALID);
  EXPECT_EQ(create_cq(99, kSize / sizeof(hicain_cqe)), HICAIN_INVALID) << "no room for the header";

  const auto create_key = [&](hicain_buffer buffer, uint64_t iova, uint32_t access = 0) {
    return a.run(HICAIN_CMD_CREATE_KEY, 0x9900, {.key = {.buffer = buffer, .iova = iova, .access = access}});
  };
  EXPECT_EQ(create_key({kPageSize, 1}, 0), HICAIN_BAD_ADDRESS);
  EXPECT_EQ(create_key({ma.bus_address(), HICAIN_MAX_EXTENTS + 1}, 0), HICAIN_NO_RESOURCES);
  EXPECT_EQ(create_key(a.describe(ma), UINT64_MAX - 100), HICAIN_INVALID);
  EXPECT_EQ(create_key(a.describe(ma), 0, HICAIN_ACCESS_REMOTE_WRITE), HICAIN_INVALID);
  ma.put(0, hicain_extent{.addr = ma.bus_address()});
  EXPECT_EQ(create_key({ma.bus_address(), 1}, 0), HICAIN_INVALID) << "a list that links to itself";

  EXPECT_EQ(a.run(HICAIN_CMD_DESTROY_CQ, qa.send_cq->number), HICAIN_BUSY);
  EXPECT_EQ(a.run(HICAIN_CMD_DESTROY_QP, 99), HICAIN_NO_OBJECT);
  EXPECT_EQ(a.run(HICAIN_CMD_CREATE_QP, 99, {.qp = {.type = HICAIN_QPT_GSI}}), HICAIN_INVALID);
  EXPECT_EQ(a.run(HICAIN_CMD_CREATE_QP, 99, {.qp = {.type = 8}}), HICAIN_UNSUPPORTED);
  EXPECT_EQ(a.run(HICAIN_CMD_QUERY_COUNTERS, 2), HICAIN_INVALID);
  EXPECT_EQ(a.run(hicain_opcode{}, 0), HICAIN_UNSUPPORTED);
}

TEST_F(Function, AResetInMidTransferStopsAllDma) {
  qb.post(write({mb.sge(0, kSize)}, ma.at(0)));
  qa.post(read({ma.sge(0, kSize)}, mb.at(0)));
  fabric.step();
  fabric.step();
  a.device.write_register(HICAIN_REG_RESET, 0);
  const uint64_t writes = a.memory.writes;
  fabric.run_for(10s);
  EXPECT_EQ(a.memory.writes, writes);
  EXPECT_EQ(a.run(HICAIN_CMD_QUERY_QP, qa.number), HICAIN_INVALID);
}

TEST_F(Function, EventsWaitForRoomUnlessTheirObjectIsDestroyed) {
  const QpOptions options{.cq = qa.send_cq, .srq = &a.make_srq()};
  std::vector<hicain_event> events;
  while (events.size() < size_t{3} * a.event_ring.entries) {
    const Qp& qp = a.make_qp(options);
    qp.move_to(HICAIN_QPS_ERR);
    events.push_back({HICAIN_EVENT_QP_LAST_WQE_REACHED, qp.number});
  }
  fabric.settle();
  a.must(HICAIN_CMD_DESTROY_QP, events.back().object);
  events.pop_back();
  a.expect_events(events);
}

TEST_F(Function, ABusyQueueNeedsNoDoorbellAndLosesNoRequest) {
  std::vector<Done> expected;
  b.plug.plugged = false;
  for (int i = 0; i < 40; ++i) {
    expected.push_back({qa.post(write({}, {})), HICAIN_WC_RDMA_WRITE});
    fabric.settle();
  }
  EXPECT_LT(a.doorbells, 20);
  b.plug.plugged = true;
  qa.send_cq->expect(expected);
  qa.send_cq->expect({{qa.post(write({}, {})), HICAIN_WC_RDMA_WRITE}});
}

struct Ethernet : Script, testing::Test {
  static constexpr uint32_t kBuffer = 2048;

  Ethernet() { node.must(HICAIN_CMD_NET_START, 1, {.net = {node.describe(tx), node.describe(rx)}}); }
  void give(const GuestRing& ring, hicain_net_entry entry) {
    ring.produce(nic::bytes_of(entry));
    node.ring_if_wanted(ring, HICAIN_REG_NET_DOORBELL);
  }
  void give_buffer() { give(rx, {memory.bus_address(size_t{kBuffer} * rx.header().guest_index), kBuffer}); }
  [[nodiscard]] Bytes plain_frame(size_t size) const {
    Bytes frame = pattern(size);
    wire::emit_ethernet({.dst = route.dmac, .src = route.smac, .ethertype = 0x88b5}, frame.data());
    return frame;
  }
  uint32_t filled() {
    fabric.settle();
    return rx.header().device_index;
  }

  GuestRing tx{node.memory, 16, sizeof(hicain_net_entry)};
  GuestRing rx{node.memory, 16, sizeof(hicain_net_entry)};
};

TEST_F(Ethernet, FramesAreGatheredPaddedAndHeldWhileTheLaneIsFull) {
  Bytes frame = plain_frame(42);
  memory.write(0, frame);
  node.plug.blocked_lanes = 1;
  tx.arm(HICAIN_ARM_NEXT);
  give(tx, {memory.bus_address(), 10, HICAIN_NET_MORE});
  give(tx, {memory.bus_address(10), 32});
  EXPECT_TRUE(take().empty() && !node.take_interrupt(HICAIN_VECTOR_NET));
  node.plug.blocked_lanes = 0;
  frame.resize(60);
  EXPECT_EQ(take().at(0).frame, frame);
  EXPECT_TRUE(tx.header().device_index == 2 && node.take_interrupt(HICAIN_VECTOR_NET));
}

TEST_F(Ethernet, BadDescriptorsAreSkipped) {
  memory.write(0, plain_frame(100));
  give(tx, {kPageSize, 100});
  give(tx, {memory.bus_address(), 13});
  give(tx, {memory.bus_address(), kMaxFrameSize + 1});
  give(tx, {memory.bus_address(), 100});
  EXPECT_EQ(take().size(), 1);
  EXPECT_TRUE(node.counter(HICAIN_COUNTER_tx_drops) == 3 && tx.header().device_index == 4);
}

TEST_F(Ethernet, AJumboFrameWaitsForItsBuffers) {
  const Bytes frame = plain_frame(9014);
  put_frame(frame);
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(filled(), 0);
    give_buffer();
  }
  EXPECT_EQ(filled(), 5);
  EXPECT_TRUE(memory.read(0, frame.size()) == frame);
  const auto last = rx.get<hicain_net_entry>(rx.slot(4));
  EXPECT_TRUE(last.length == frame.size() % kBuffer && last.flags == 0);
  EXPECT_EQ(rx.get<hicain_net_entry>(rx.slot(3)).flags, HICAIN_NET_MORE);
}

TEST_F(Ethernet, AGuestThatGivesNoBuffersDelaysRdmaOnlyOnce) {
  put_frame(plain_frame(60));
  put_frame(plain_frame(60));
  put(header(wire::Op::kWriteOnly, 100, 0, 0));
  fabric.run_for(100ms);
  expect({{wire::Op::kAck, 100}});
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rx_drops), 2);
}

TEST_F(Ethernet, TheGuestGetsOtherNodesFramesOnlyWhenPromiscuous) {
  give_buffer();
  route.dmac[5] ^= 0x40;
  const Bytes frame = frame_of(header(wire::Op::kSendOnly, 100));
  put_frame(frame);
  EXPECT_EQ(filled(), 0);
  node.must(HICAIN_CMD_NET_FILTER, 1, {.filter = {.promiscuous = 1}});
  put_frame(frame);
  EXPECT_EQ(filled(), 1);
  EXPECT_EQ(memory.read(0, frame.size()), frame);
}

}  // namespace
}  // namespace hicain::test
