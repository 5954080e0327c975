// The transport packet by packet, against a scripted peer.
#include <gtest/gtest.h>

#include "support/script.h"

namespace hicain::test {
namespace {

using enum wire::Op;

constexpr Duration kTimeout = 4096ns * (1 << 14);  // of the default Link
constexpr uint8_t kRnrNak = wire::kRnrNakType | 14;
constexpr Duration kRnrDelay = 1280us;

struct Requester : Script, testing::Test {
  void restart(const Link& link) {
    qp.move_to(HICAIN_QPS_RESET);
    qp.connect(kPeer, kPeerQpn, link);
  }
  // Nothing is sent until exactly this much later.
  void wait_silently(Duration duration, Where where = Where::current()) {
    fabric.run_for(duration - 1ns);
    expect({}, where);
    fabric.run_for(1ns);
  }
};
using Responder = Requester;

TEST_F(Requester, CutsAMessageAtTheMtuAndPadsTheLastPacket) {
  qp.post(write({memory.sge(0, kMtu + 1)}, {0x1000, 7})
              .with_imm(htobe32(0x01020304))
              .with(HICAIN_SEND_SOLICITED));
  const auto seen = expect({{kWriteFirst, 100}, {kWriteLastImm, 101}});
  const wire::Transport& first = seen[0].header;
  const wire::Transport& last = seen[1].header;
  EXPECT_TRUE(first.va == 0x1000 && first.rkey == wire::Key{7} && first.dma_length == kMtu + 1);
  EXPECT_TRUE(first.dest_qp == wire::Qpn{kPeerQpn} && !first.solicited &&
              seen[0].payload == memory.read(0, kMtu));
  EXPECT_TRUE(last.ack_request && last.solicited && last.pad == 3 && last.immediate == 0x01020304);
}

TEST_F(Requester, AtomicOperandsGoInTheirOwnFields) {
  qp.post(compare_swap(memory.sge(0, 8), {8, 7}, 11, 22));
  qp.post(fetch_add(memory.sge(0, 8), {8, 7}, 33));
  const auto seen = expect({{kCompareSwap, 100}, {kFetchAdd, 101}});
  EXPECT_TRUE(seen[0].header.compare == 11 && seen[0].header.swap_add == 22 && seen[1].header.swap_add == 33);
}

TEST_F(Requester, OneAckCoversSeveralMessagesAndAStrayOneNone) {
  const std::array ids{qp.post(send()), qp.post(send()), qp.post(send())};
  take();
  put_ack(99);
  put_ack(103);
  qp.send_cq->expect({});
  put_ack(101, 0x06);  // with a credit count, as hardware sends it
  qp.send_cq->expect({{ids[0], HICAIN_WC_SEND}, {ids[1], HICAIN_WC_SEND}});
}

TEST_F(Requester, GoesBackToASequenceNakThenProbesOnceThenTimesOut) {
  const auto id = qp.post(send({memory.sge(0, 3 * kMtu)}));
  take();
  put_ack(101, wire::kNakSequence);
  EXPECT_TRUE(expect({{kSendMiddle, 101}, {kSendLast, 102}})[0].payload == memory.read(kMtu, kMtu));
  wait_silently(4ms);
  expect({{kSendMiddle, 101}, {kSendLast, 102}});
  wait_silently(kTimeout);
  expect({{kSendMiddle, 101}, {kSendLast, 102}});
  put_ack(102);
  qp.send_cq->expect({{id, HICAIN_WC_SEND, size_t{3} * kMtu}});
  wait_silently(10s);
  EXPECT_TRUE(node.counter(HICAIN_COUNTER_packet_seq_err) == 1 &&
              node.counter(HICAIN_COUNTER_local_ack_timeout_err) == 1);
}

TEST_F(Requester, StopsProbingOnceThePathHasBeenCleanForLong) {
  qp.post(send().unsignaled());
  take();
  put_ack(100, wire::kNakSequence);
  for (uint32_t psn = 100; psn < 700; ++psn) {
    expect({{kSendOnly, psn}});
    put_ack(psn);
    qp.post(send().unsignaled());
  }
  take();
  wait_silently(kTimeout);
  expect({{kSendOnly, 700}});
}

TEST_F(Requester, TheTimeoutHasAFloorAndZeroMeansNone) {
  restart({.timeout = 1});
  qp.post(send());
  take();
  wait_silently(4ms);
  expect({{kSendOnly, 100}});
  restart({.timeout = 0});
  qp.post(send());
  take();
  wait_silently(1h);
  qp.send_cq->expect({});
}

TEST_F(Requester, WaitingForRoomIsNoTimeout) {
  // The lane closes after packets that asked for no ACK.
  for (int i = 0; i < 13; ++i) qp.post(send().unsignaled());
  qp.post(send({memory.sge(0, 32 * kMtu)}));
  node.poll(fabric.now());
  node.plug.blocked_lanes = 1;
  uint32_t asked = 0;
  const auto seen = take();
  for (const Seen& packet : seen) asked = packet.header.ack_request ? packet.header.psn.value() : asked;
  ASSERT_FALSE(seen.back().header.ack_request);
  put_ack(asked);
  wait_silently(10s);
  node.plug.blocked_lanes = 0;
  EXPECT_EQ(take().at(0).header.psn.value(), seen.back().header.psn.value() + 1);
}

TEST_F(Requester, WaitsAsLongAsAnRnrNakSaysAndGivesUpAfterItsCount) {
  restart({.rnr_retry = 2});
  const auto id = qp.post(send());
  for (const auto& [code, delay] : {std::pair<uint8_t, Duration>(14, kRnrDelay), {0, 655360us}}) {
    expect({{kSendOnly, 100}});
    put_ack(100, wire::kRnrNakType | code);
    wait_silently(delay);
  }
  expect({{kSendOnly, 100}});
  put_ack(100, kRnrNak);
  qp.send_cq->expect({failed(id, HICAIN_WC_RNR_RETRY_EXC_ERR)});
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rnr_nak_retry_err), 3);
}

TEST_F(Requester, AnRnrCountOfSevenNeverRunsOut) {
  qp.post(send());
  for (int round = 0; round < 20; ++round) {
    expect({{kSendOnly, 100}});
    put_ack(100, kRnrNak);
    wait_silently(kRnrDelay);
  }
}

TEST_F(Requester, AGapInAReadAsksAgainForTheRestOnce) {
  const auto id = qp.post(read({memory.sge(0, 3 * kMtu + 5)}, {0x1000, 7}));
  expect({{kReadRequest, 100}});
  put(kReadResponseFirst, 100, pattern(kMtu, 1));
  put(kReadResponseMiddle, 102, pattern(kMtu, 3));
  put(kReadResponseLast, 103, pattern(5, 4));
  const wire::Transport again = expect({{kReadRequest, 101}})[0].header;
  EXPECT_TRUE(again.va == 0x1000 + kMtu && again.dma_length == 2 * kMtu + 5);
  put(kReadResponseFirst, 101, pattern(kMtu, 2));
  put(kReadResponseMiddle, 102, pattern(kMtu, 3));
  put(kReadResponseLast, 103, pattern(5, 4));
  qp.send_cq->expect({{id, HICAIN_WC_RDMA_READ, 3 * kMtu + 5}});
  for (const size_t i : {0, 1, 2}) EXPECT_TRUE(memory.read(i * kMtu, kMtu) == pattern(kMtu, i + 1));
}

TEST_F(Requester, AnAckDoesNotStandInForAnAnswer) {
  qp.post(fetch_add(memory.sge(0, 8), {}, 1));
  qp.post(send());
  take();
  put_ack(101);
  expect({{kFetchAdd, 100}, {kSendOnly, 101}});
  qp.send_cq->expect({});
  EXPECT_EQ(node.counter(HICAIN_COUNTER_implied_nak_seq_err), 1);
}

TEST_F(Requester, KeepsToItsLimitOfOpenReads) {
  restart({.rd_atomic = 2});
  for (int i = 0; i < 3; ++i) qp.post(read({}, {}));
  expect({{kReadRequest, 100}, {kReadRequest, 101}});
  put(kReadResponseOnly, 100);
  expect({{kReadRequest, 102}});
}

TEST_F(Requester, AnAnswerOfTheWrongKindOrSizeIsABadResponse) {
  const Bytes before = memory.all();
  for (const auto& [op, size] :
       {std::pair(kReadResponseOnly, 9), {kReadResponseOnly, 7}, {kReadResponseFirst, 8}, {kAtomicAck, 0}}) {
    restart({});
    const auto id = qp.post(read({memory.sge(0, 8)}, {}));
    take();
    put(op, 100, Bytes(size));
    qp.send_cq->expect({failed(id, HICAIN_WC_BAD_RESP_ERR)});
  }
  EXPECT_TRUE(memory.all() == before);
}

TEST_F(Responder, AGapIsNakedOnceAndADuplicateChangesNothing) {
  const auto recv = qp.post_recv();
  qp.post_recv();
  put(kSendOnly, 101);
  expect({{kAck, 100, wire::kNakSequence}});
  put(kSendOnly, 102);
  expect({});
  for (int copy = 0; copy < 2; ++copy) {
    put(kSendOnly, 100);
    EXPECT_EQ(expect({{kAck, 100}})[0].header.msn, 1);
  }
  qp.recv_cq->expect({{recv, HICAIN_WC_RECV}});
  EXPECT_TRUE(node.counter(HICAIN_COUNTER_out_of_sequence) == 1 &&
              node.counter(HICAIN_COUNTER_duplicate_request) == 1);
}

TEST_F(Responder, WithoutAReceiveItSendsItsRnrTimer) {
  put(header(kWriteFirst, 100, 0, kMtu + 1), Bytes(kMtu));
  put(kWriteLastImm, 101, Bytes(1));
  put(kSendOnly, 102);
  expect({{kAck, 101, kRnrNak}});
  const auto recv = qp.post_recv();
  put(kWriteLastImm, 101, Bytes(1));
  expect({{kAck, 101}});
  qp.recv_cq->expect({{recv, HICAIN_WC_RECV_RDMA_WITH_IMM, kMtu + 1}});
  EXPECT_EQ(node.counter(HICAIN_COUNTER_out_of_buffer), 1);
}

TEST_F(Responder, AnswersKeepTheirOrderAndAReadCanBeResumed) {
  put(header(kReadRequest, 100, 0, 2 * kMtu + 1));
  put(header(kWriteOnly, 103, 0, 0));
  expect({{kReadResponseFirst, 100}, {kReadResponseMiddle, 101}, {kReadResponseLast, 102}, {kAck, 103}});
  put(header(kReadRequest, 101, kMtu, kMtu + 1));
  EXPECT_TRUE(expect({{kReadResponseFirst, 101}, {kReadResponseLast, 102}})[0].payload ==
              memory.read(kMtu, kMtu));
  put(header(kReadRequest, 101, 0, 4 * kMtu));  // reaches past all that was asked before
  expect({});
}

TEST_F(Responder, ADuplicateAtomicGetsTheFirstResult) {
  memory.put<uint64_t>(0, 40);
  wire::Transport add = header(kFetchAdd, 100, 0, 0);
  add.swap_add = 2;
  for (int copy = 0; copy < 2; ++copy) {
    put(add);
    EXPECT_EQ(expect({{kAtomicAck, 100}})[0].header.original, 40);
  }
  EXPECT_EQ(memory.get<uint64_t>(0), 42);
}

TEST_F(Responder, ADuplicatesAckDoesNotNameALaterAtomic) {
  qp.post_recv();
  put(kSendOnly, 100);
  expect({{kAck, 100}});
  put(header(kFetchAdd, 101, 0, 0));
  expect({{kAtomicAck, 101}});
  put(kSendOnly, 100);
  expect({{kAck, 100}});
}

TEST_F(Responder, ServesOpenReadsUpToTheNextPowerOfTwo) {
  restart({.rd_atomic = 3});
  for (uint32_t psn = 100; psn < 105; ++psn) put(header(kReadRequest, psn, 0, 1));
  expect({{kReadResponseOnly, 100},
          {kReadResponseOnly, 101},
          {kReadResponseOnly, 102},
          {kReadResponseOnly, 103},
          {kAck, 104, wire::kNakInvalidRequest}});
}

TEST_F(Responder, PacketsOfTheWrongOrderOrSizeAreInvalidRequests) {
  using Packets = std::vector<std::pair<wire::Op, size_t>>;
  for (const Packets& packets :
       {Packets{{kSendMiddle, kMtu}}, Packets{{kSendFirst, kMtu - 4}}, Packets{{kSendOnly, kMtu + 4}},
        Packets{{kSendFirst, kMtu}, {kSendOnly, 1}}, Packets{{kSendFirst, kMtu}, {kWriteLast, 1}},
        Packets{{kSendFirst, kMtu}, {kSendLast, 0}}, Packets{{kWriteOnly, 8}}, Packets{{kReadRequest, 4}},
        Packets{{kWriteFirst, kMtu}, {kWriteLast, 9}}, Packets{{kWriteFirst, kMtu}, {kWriteMiddle, kMtu}},
        Packets{{kAtomicWrite, 4}}, Packets{{static_cast<wire::Op>(0x1f), 0}}}) {
    restart({});
    qp.post_recv({memory.sge(0, memory.size())});
    uint32_t psn = 100;
    for (const auto& [op, size] : packets) put(header(op, psn++, 0, kMtu + 8), Bytes(size));
    expect({{kAck, psn - 1, wire::kNakInvalidRequest}});
    node.expect_events({{HICAIN_EVENT_QP_REQ_ERR, qp.number}});
  }
}

TEST_F(Responder, WhatIsNotForTheConnectionIsCountedAndDropped) {
  const auto expect_counted = [&](const Bytes& frame, hicain_counter counter) {
    const uint64_t before = node.counter(counter);
    put_frame(frame);
    expect({});
    EXPECT_EQ(node.counter(counter), before + 1) << counter;
  };
  const wire::Transport good = header(kWriteOnly, 100, 0, 0);
  const auto with = [&](auto member, auto value) {
    wire::Transport changed = good;
    changed.*member = value;
    return frame_of(changed);
  };
  const auto routed = [&](auto member, auto value) {
    const wire::Route usual = route;
    route.*member = value;
    Bytes frame = frame_of(good);
    route = usual;
    return frame;
  };
  expect_counted(with(&wire::Transport::dest_qp, wire::Qpn{5}), HICAIN_COUNTER_rx_unknown_qp);
  expect_counted(with(&wire::Transport::opcode, uint8_t{0x2a}), HICAIN_COUNTER_rx_unknown_qp);
  expect_counted(with(&wire::Transport::pkey, uint16_t{0x8001}), HICAIN_COUNTER_rx_pkey_violations);
  expect_counted(routed(&wire::Route::sgid, gid_of(3)), HICAIN_COUNTER_rx_unknown_qp);
  expect_counted(routed(&wire::Route::dgid, gid_of(3)), HICAIN_COUNTER_rx_unknown_gid);
  expect_counted(routed(&wire::Route::dmac, route.smac), HICAIN_COUNTER_rx_unknown_gid);
  expect_counted(routed(&wire::Route::tci, kVlanId), HICAIN_COUNTER_rx_unknown_gid);
  Bytes frame = frame_of(good);
  frame.back() ^= 1;
  expect_counted(frame, HICAIN_COUNTER_rx_icrc_errors);
  frame.pop_back();
  expect_counted(frame, HICAIN_COUNTER_rx_malformed_packets);
  expect_counted(Bytes(13), HICAIN_COUNTER_rx_drops);
  put(good);
  expect({{kAck, 100}});

  node.must(HICAIN_CMD_SET_GID, kIpv4, {.gid = {.port = 1}});
  expect_counted(frame_of(good), HICAIN_COUNTER_rx_unknown_gid);
}

TEST(Unreliable, AGapOrABadKeyLosesOneMessageInSilence) {
  Script s({}, {.type = HICAIN_QPT_UC});
  s.put(kSendOnly, 100);
  s.expect({});
  const auto recv = s.qp.post_recv({s.memory.sge(0, 3 * kMtu)});
  s.put(kSendFirst, 101, Bytes(kMtu));
  s.put(kSendLast, 103, Bytes(1));
  s.put(s.header(kWriteOnly, 104, s.memory.size(), 1), Bytes(1));
  s.put(kSendOnly, 900, pattern(5));
  s.expect({});
  s.qp.recv_cq->expect({{recv, HICAIN_WC_RECV, 5}});
  EXPECT_TRUE(s.memory.read(0, 5) == pattern(5));
  EXPECT_EQ(s.qp.state(), HICAIN_QPS_RTS);
}

TEST(Framing, TheAddressVectorSetsTheTagTheIpHeaderAndTheLane) {
  Script s({.gid = kVlan, .traffic_class = 0x68});
  s.qp.post(send());
  const Seen seen = s.expect({{kSendOnly, 100}})[0];
  // From the EtherType to the IP checksum, and from the addresses to the UDP source port's range.
  EXPECT_EQ(Bytes(seen.frame.begin() + 12, seen.frame.begin() + 28),
            (Bytes{0x81, 0, 0, kVlanId, 0x08, 0, 0x45, 0x68 | wire::kEct0, 0, 44, 0, 0, 0x40, 0, 64, 17}));
  EXPECT_EQ(Bytes(seen.frame.begin() + 30, seen.frame.begin() + 38), (Bytes{10, 0, 2, 1, 10, 0, 2, 2}));
  EXPECT_GE(seen.frame[38], 0xc0);
  EXPECT_EQ(seen.lane, 3);
}

}  // namespace
}  // namespace hicain::test
