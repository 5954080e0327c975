// Queue pair states, completion queues, shared receive queues and XRC, with the events of each.
#include <gtest/gtest.h>

#include "support/fabric.h"

namespace hicain::test {
namespace {

struct States : Connection, testing::Test {
  // A write that is under way and cannot end until b is plugged in again.
  uint64_t start_write() {
    b.plug.plugged = false;
    const auto id = qa.post(write({ma.sge(0, kSize)}, mb.at(0)));
    fabric.settle();
    return id;
  }
};

TEST_F(States, OnlyTheSpecifiedChangesAreAllowed) {
  // From each state, to RESET, INIT, RTR, RTS, SQD, SQE and ERR.
  const std::vector<std::pair<hicain_qp_state, std::string>> table{
      {HICAIN_QPS_RESET, "yy----y"}, {HICAIN_QPS_INIT, "yyy---y"}, {HICAIN_QPS_RTR, "y--y--y"},
      {HICAIN_QPS_RTS, "y--yy-y"},   {HICAIN_QPS_SQD, "y--yy-y"},  {HICAIN_QPS_ERR, "y-----y"}};
  for (const auto& [from, allowed] : table) {
    for (uint8_t to = HICAIN_QPS_RESET; to <= HICAIN_QPS_ERR; ++to) {
      reconnect({.state = std::min(from, HICAIN_QPS_RTS)});
      if (from > HICAIN_QPS_RTS) qa.move_to(from);
      const bool ok = allowed[to] == 'y';
      EXPECT_EQ(qa.modify({.path = address_of(2), .state = to}, HICAIN_QP_STATE | HICAIN_QP_AV),
                ok ? HICAIN_OK : HICAIN_INVALID);
      EXPECT_EQ(qa.state(), ok ? to : static_cast<uint8_t>(from)) << from;
    }
  }
}

TEST_F(States, ABadAttributeChangesNothing) {
  reconnect({.state = HICAIN_QPS_INIT});
  hicain_address mixed = address_of(2, kIpv6);
  mixed.sgid_index = kIpv4;
  const std::vector<std::pair<hicain_qp_attr, uint32_t>> cases{
      {{.pkey_index = 1}, HICAIN_QP_PKEY_INDEX},
      {{.port = 2}, HICAIN_QP_PORT},
      {{.path_mtu = 6}, HICAIN_QP_PATH_MTU},
      {{.timeout = 32}, HICAIN_QP_TIMEOUT},
      {{.retry_cnt = 8}, HICAIN_QP_RETRY_CNT},
      {{.max_rd_atomic = HICAIN_MAX_RD_ATOMIC + 1}, HICAIN_QP_MAX_QP_RD_ATOMIC},
      {{.path = mixed}, HICAIN_QP_AV},
      {{.path = {.flags = HICAIN_ADDRESS_GRH, .sgid_index = 9}}, HICAIN_QP_AV},
      {{.state = HICAIN_QPS_RTR}, HICAIN_QP_STATE}};
  for (const auto& [attr, mask] : cases) {
    EXPECT_EQ(qa.modify(attr, mask | HICAIN_QP_ACCESS_FLAGS), HICAIN_INVALID) << mask;
    EXPECT_EQ(qa.query().access, kRemoteAccess);
  }
}

TEST_F(States, AQueryShowsTheNextPsns) {
  qa.send_cq->expect({{qa.post(write({ma.sge(0, kMtu + 1)}, mb.at(0))), HICAIN_WC_RDMA_WRITE, kMtu + 1}});
  EXPECT_TRUE(qa.query().sq_psn == 102 && qb.query().rq_psn == 102 && qb.query().sq_psn == 100);
}

TEST_F(States, TheFirstPacketInRtrEstablishesCommunication) {
  qb.move_to(HICAIN_QPS_RESET);
  qb.connect(a.number, qa.number, {.state = HICAIN_QPS_RTR});
  const auto early = qb.post(write({}, {}));
  qa.send_cq->expect(
      {{qa.post(write({}, {})), HICAIN_WC_RDMA_WRITE}, {qa.post(read({}, {})), HICAIN_WC_RDMA_READ}});
  b.expect_events({{HICAIN_EVENT_COMM_EST, qb.number}});
  qb.send_cq->expect({});
  qb.modify({.sq_psn = 100, .state = HICAIN_QPS_RTS}, HICAIN_QP_STATE | HICAIN_QP_SQ_PSN);
  qb.send_cq->expect({{early, HICAIN_WC_RDMA_WRITE}});
}

TEST_F(States, TheErrorStateFlushesWhatIsPostedBeforeAndAfter) {
  const std::vector<Done> sends{flushed(start_write()), flushed(qa.post(send().unsignaled()))};
  const auto recv = qa.post_recv();
  qa.move_to(HICAIN_QPS_ERR);
  qa.send_cq->expect(sends);
  qa.recv_cq->expect({flushed(recv)});
  EXPECT_EQ(qa.send_cq->expect({flushed(qa.post(send()))}).qpn, qa.number);
  EXPECT_EQ(qa.recv_cq->expect({flushed(qa.post_recv())}).wqe_index, 1);
  a.expect_events({});
  EXPECT_EQ(a.counter(HICAIN_COUNTER_req_cqe_flush_error), 3);
  EXPECT_EQ(a.counter(HICAIN_COUNTER_resp_cqe_flush_error), 2);
}

TEST_F(States, TheErrorStateEndsAnAnswerInProgress) {
  qa.post(read({ma.sge(0, kSize)}, mb.at(0)));
  fabric.step();
  qb.move_to(HICAIN_QPS_ERR);
  const uint64_t sent = b.counter(HICAIN_COUNTER_tx_rdma_packets);
  qa.send_cq->expect({});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_tx_rdma_packets), sent);
}

TEST_F(States, ResetDiscardsWorkWithoutCompletions) {
  start_write();
  qa.post_recv();
  reconnect({.psn = 5000});
  b.plug.plugged = true;
  const auto recv = qa.post_recv();
  qb.post(send());
  EXPECT_EQ(qa.recv_cq->expect({{recv, HICAIN_WC_RECV}}).wqe_index, 0);
  fabric.run_for(10s);
  qa.send_cq->expect({});
}

TEST_F(States, SqdFinishesWhatWasStartedAndHoldsTheRest) {
  const auto started = start_write();
  qa.modify({.state = HICAIN_QPS_SQD, .en_sqd_async_notify = 1},
            HICAIN_QP_STATE | HICAIN_QP_EN_SQD_ASYNC_NOTIFY);
  const auto held = qa.post(write({}, {}));
  a.expect_events({});
  EXPECT_EQ(qa.query().sq_draining, 1);
  EXPECT_EQ(qa.move_to(HICAIN_QPS_RTS), HICAIN_BUSY);

  b.plug.plugged = true;
  qa.send_cq->expect({{started, HICAIN_WC_RDMA_WRITE, kSize}});
  a.expect_events({{HICAIN_EVENT_SQ_DRAINED, qa.number}});
  qb.send_cq->expect({{qb.post(read({}, {})), HICAIN_WC_RDMA_READ}});
  EXPECT_EQ(qa.move_to(HICAIN_QPS_RTS), HICAIN_OK);
  qa.send_cq->expect({{held, HICAIN_WC_RDMA_WRITE}});
}

using Completions = States;

TEST_F(Completions, EachArmGivesOneEventForAFittingEntry) {
  const std::vector<hicain_event> event{{HICAIN_EVENT_COMPLETION, qb.recv_cq->number}};
  const auto receive = [&](const Work& work) {
    qb.post_recv();
    qa.post(work);
  };
  receive(send());
  b.expect_events({});
  qb.recv_cq->ring.arm(HICAIN_ARM_NEXT);
  b.expect_events({});
  receive(send());
  b.expect_events(event);
  receive(send());
  b.expect_events({});

  for (Work work : {send(), write({}, {}).with_imm(1)}) {
    qb.recv_cq->ring.arm(HICAIN_ARM_SOLICITED);
    receive(work);
    b.expect_events({});
    receive(work.with(HICAIN_SEND_SOLICITED));
    b.expect_events(event);
  }
  qb.recv_cq->ring.arm(HICAIN_ARM_SOLICITED);
  receive(send({ma.sge(0, 1)}));  // too long, and an error counts as solicited
  b.expect_events(event);
}

TEST_F(Completions, AnOverrunFailsTheQueueAndItsQueuePair) {
  Cq& cq = a.make_cq(2);
  const Qp& qp = a.make_qp({.cq = &cq});
  connect(qp, b.make_qp());
  const std::vector<Done> kept{{qp.post(write({}, {})), HICAIN_WC_RDMA_WRITE},
                               {qp.post(write({}, {})), HICAIN_WC_RDMA_WRITE}};
  a.expect_events({});
  qp.post(write({}, {}));
  a.expect_events({{HICAIN_EVENT_CQ_ERR, cq.number}, {HICAIN_EVENT_QP_FATAL, qp.number}});
  cq.expect(kept);
  EXPECT_EQ(qp.state(), HICAIN_QPS_ERR);
  EXPECT_EQ(a.counter(HICAIN_COUNTER_cq_overruns), 1);
}

TEST_F(Completions, ResizingKeepsTheEntriesThatWait) {
  Cq& cq = a.make_cq(4);
  const Qp& qp = a.make_qp({.cq = &cq});
  connect(qp, b.make_qp());
  std::vector<Done> waiting;
  const auto add = [&](int count) {
    while (count-- > 0) waiting.push_back({qp.post(write({}, {})), HICAIN_WC_RDMA_WRITE});
    fabric.settle();
  };
  add(3);
  cq.expect(std::exchange(waiting, {}));
  add(3);
  const GuestRing small(a.memory, 2, sizeof(hicain_cqe));
  EXPECT_EQ(a.run(HICAIN_CMD_RESIZE_CQ, cq.number, {.ring = a.describe(small)}), HICAIN_INVALID);
  cq.ring = GuestRing(a.memory, 16, sizeof(hicain_cqe));
  a.must(HICAIN_CMD_RESIZE_CQ, cq.number, {.ring = a.describe(cq.ring)});
  add(13);
  cq.expect(waiting);
}

struct Shared : Connection, testing::Test {
  Shared() {
    for (size_t i = 0; i < senders.size(); ++i) connect(*senders[i], *receivers[i]);
  }

  Srq& srq = b.make_srq(4);
  Cq& cq = b.make_cq();
  std::array<Qp*, 2> senders{&a.make_qp(), &a.make_qp()};
  std::array<Qp*, 2> receivers{&b.make_qp({.cq = &cq, .srq = &srq}), &b.make_qp({.cq = &cq, .srq = &srq})};
};

TEST_F(Shared, InterleavedMessagesEachFillTheirOwnRequest) {
  constexpr size_t kHalf = kSize / 2;
  const std::vector<Done> receives{{srq.post({mb.sge(0, kHalf)}), HICAIN_WC_RECV, kHalf},
                                   {srq.post({mb.sge(kHalf, kHalf)}), HICAIN_WC_RECV, kHalf}};
  for (const size_t i : {0, 1}) senders[i]->post(send({ma.sge(i * kHalf, kHalf)}));
  const hicain_cqe cqe = cq.expect(receives);
  EXPECT_TRUE(cqe.qpn == receivers[1]->number && cqe.queue == HICAIN_CQE_SRQ && cqe.srqn == srq.number);
  EXPECT_TRUE(ma.all() == mb.all());
  EXPECT_EQ(srq.ring.header().device_index, 2);
}

TEST_F(Shared, AWriteWithImmediateWaitsForARequest) {
  const auto id = senders[0]->post(write({ma.sge(0, 3000)}, mb.at(0)).with_imm(9));
  fabric.run_for(10ms);
  senders[0]->send_cq->expect({});
  const auto recv = srq.post();
  fabric.run_for(2ms);
  senders[0]->send_cq->expect({{id, HICAIN_WC_RDMA_WRITE, 3000}});
  EXPECT_EQ(cq.expect({{recv, HICAIN_WC_RECV_RDMA_WITH_IMM, 3000}}).imm, 9);
  EXPECT_TRUE(ma.read(0, 3000) == mb.read(0, 3000));
}

TEST_F(Shared, TheLimitFiresOnceWhenFewerAreLeft) {
  for (int i = 0; i < 4; ++i) srq.post();
  b.must(HICAIN_CMD_ARM_SRQ, srq.number, {.srq = {.limit = 3}});
  for (const int left : {3, 2, 1}) {
    senders[0]->post(send());
    b.expect_events(
        std::vector<hicain_event>(left == 2 ? 1 : 0, {HICAIN_EVENT_SRQ_LIMIT_REACHED, srq.number}));
    EXPECT_EQ(b.must(HICAIN_CMD_QUERY_SRQ, srq.number).srq.limit, left == 3 ? 3 : 0);
  }
}

TEST_F(Shared, AFailedQueuePairLeavesTheRequestsToTheOthers) {
  const auto recv = srq.post();
  receivers[0]->move_to(HICAIN_QPS_ERR);
  b.expect_events({{HICAIN_EVENT_QP_LAST_WQE_REACHED, receivers[0]->number}});
  senders[1]->post(send());
  cq.expect({{recv, HICAIN_WC_RECV}});
}

TEST_F(Shared, ResizingKeepsTheRequestsThatWait) {
  std::vector<Done> receives;
  for (int i = 0; i < 8; ++i) {
    if (i == 4) {
      srq.ring = GuestRing(b.memory, 8, srq.ring.stride);
      b.must(HICAIN_CMD_RESIZE_SRQ, srq.number, {.ring = b.describe(srq.ring)});
    }
    receives.push_back({srq.post({mb.sge(i, 1)}), HICAIN_WC_RECV, 1});
  }
  for (int i = 0; i < 8; ++i) senders[0]->post(send({ma.sge(i, 1)}));
  cq.expect(receives);
  EXPECT_TRUE(ma.read(0, 8) == mb.read(0, 8));
}

TEST_F(Shared, AnImpossibleIndexBreaksTheQueue) {
  srq.ring.set_guest_index(5);
  senders[0]->send_cq->expect({failed(senders[0]->post(send()), HICAIN_WC_REM_OP_ERR)});
  b.expect_events({{HICAIN_EVENT_SRQ_ERR, srq.number},
                   {HICAIN_EVENT_QP_FATAL, receivers[0]->number},
                   {HICAIN_EVENT_QP_LAST_WQE_REACHED, receivers[0]->number}});
}

struct Xrc : Pair, testing::Test {
  static constexpr uint32_t kDomain = 5;

  Xrc() { connect(initiator, target); }
  Srq& make_srq(uint32_t pd, uint32_t domain = kDomain) {
    return b.make_srq(8, {.pd = pd, .is_xrc = 1, .xrcd = domain, .cq = cq.number});
  }

  Qp& initiator = a.make_qp({.type = HICAIN_QPT_XRC_INI});
  Qp& target = b.make_qp({.type = HICAIN_QPT_XRC_TGT, .pd = 0, .xrcd = kDomain});
  Cq& cq = b.make_cq();
  Region here = a.make_region(Connection::kSize);
};

TEST_F(Xrc, EachRequestActsInTheDomainOfTheQueueThatItNames) {
  for (const uint32_t pd : {kPd, kOtherPd}) {
    const Srq& srq = make_srq(pd);
    const Region there = b.make_region(here.size(), kFullAccess, pd);
    there.put<uint64_t>(6000, 40);
    const auto recv = srq.post({there.sge(0, 3000)});
    const auto post = [&](Work work) { return initiator.post(work.to_srq(srq.number)); };
    initiator.send_cq->expect(
        {{post(send({here.sge(0, 3000)})), HICAIN_WC_SEND, 3000},
         {post(write({here.sge(3000, 3000)}, there.at(3000))), HICAIN_WC_RDMA_WRITE, 3000},
         {post(fetch_add(here.sge(9000, 8), there.at(6000), 2)), HICAIN_WC_FETCH_ADD, 8},
         {post(read({here.sge(6000, 3000)}, there.at(6000))), HICAIN_WC_RDMA_READ, 3000}});
    const hicain_cqe cqe = cq.expect({{recv, HICAIN_WC_RECV, 3000}});
    EXPECT_TRUE(cqe.qpn == target.number && cqe.srqn == srq.number && cqe.queue == HICAIN_CQE_SRQ);
    EXPECT_TRUE(here.read(0, 9000) == there.read(0, 9000));
    EXPECT_TRUE(here.get<uint64_t>(9000) == 40 && here.get<uint64_t>(6000) == 42);
  }
}

TEST_F(Xrc, AQueueOfAnotherDomainIsRefused) {
  const Srq& srq = make_srq(kPd, kDomain + 1);
  srq.post();
  initiator.send_cq->expect({failed(initiator.post(send().to_srq(srq.number)), HICAIN_WC_REM_INV_REQ_ERR)});
  cq.expect({});
}

TEST_F(Xrc, AQueueMayBeDestroyedInMidMessage) {
  const Srq& srq = make_srq(kPd);
  srq.post({b.make_region(here.size()).sge(0, here.size())});
  const auto id = initiator.post(send({here.sge(0, here.size())}).to_srq(srq.number));
  fabric.step();
  b.must(HICAIN_CMD_DESTROY_SRQ, srq.number);
  initiator.send_cq->expect({failed(id, HICAIN_WC_REM_INV_REQ_ERR)});
  cq.expect({});
}

}  // namespace
}  // namespace hicain::test
