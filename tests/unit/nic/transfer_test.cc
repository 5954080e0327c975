// Each operation moves the right bytes and no others, at awkward lengths and over each kind of path.
#include <gtest/gtest.h>

#include "support/fabric.h"

namespace hicain::test {
namespace {

constexpr std::array<size_t, 14> kLengths{
    0, 1, 3, 4, 5, 8, 9, kMtu - 1, kMtu, kMtu + 1, 2 * kMtu, 2 * kMtu + 3, 20000, 60001};
constexpr size_t kOffset = kPageSize - 3;
constexpr uint32_t kImm = 0x01020304;

// What `to` must hold once it has been given `length` bytes of `from`.
Bytes after_copy(const Region& from, const Region& to, size_t length) {
  from.write(0, pattern(from.size(), length + 1));
  Bytes image = to.all();
  std::ranges::copy(from.read(1, length), image.begin() + kOffset);
  return image;
}

struct Path {
  const char* name;
  hicain_qp_type type;
  GidIndex gid;
  bool loopback;
};

struct Transfer : Pair, testing::TestWithParam<Path> {
  Transfer() { connect(qp, peer, {.gid = GetParam().gid, .psn = wire::kMask24 - 20}); }

  void TearDown() override {
    EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_packets) == 0, GetParam().loopback);
    EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_bytes), b.counter(HICAIN_COUNTER_rx_rdma_bytes));
    EXPECT_EQ(a.counter(HICAIN_COUNTER_roce_adp_retrans), 0);
    EXPECT_EQ(a.memory.strays + b.memory.strays, 0);
  }

  Qp& qp = a.make_qp({.type = GetParam().type});
  Qp& peer = (GetParam().loopback ? a : b).make_qp({.type = GetParam().type});
  Region here = a.make_region(Connection::kSize);
  Region there = peer.node.make_region(Connection::kSize);
};

TEST_P(Transfer, Send) {
  for (const size_t length : kLengths) {
    const Bytes image = after_copy(here, there, length);
    const auto recv = peer.post_recv({there.sge(kOffset, length + length % 2)});
    const hicain_cqe sent =
        qp.send_cq->expect({{qp.post(send({here.sge(1, length)})), HICAIN_WC_SEND, length}});
    const hicain_cqe got = peer.recv_cq->expect({{recv, HICAIN_WC_RECV, length}});
    EXPECT_TRUE(there.all() == image) << length;
    EXPECT_EQ(std::tuple(sent.qpn, sent.queue, sent.wqe_index + 1),
              std::tuple(qp.number, HICAIN_CQE_SQ, qp.sq.header().guest_index));
    EXPECT_EQ(std::tuple(got.qpn, got.queue, got.wqe_index),
              std::tuple(peer.number, HICAIN_CQE_RQ, sent.wqe_index));
    EXPECT_EQ(got.flags, 0);
    EXPECT_EQ(got.timestamp, fabric.now().time_since_epoch().count());
  }
}

TEST_P(Transfer, Write) {
  for (const size_t length : kLengths) {
    const Bytes image = after_copy(here, there, length);
    qp.send_cq->expect(
        {{qp.post(write({here.sge(1, length)}, there.at(kOffset))), HICAIN_WC_RDMA_WRITE, length}});
    peer.recv_cq->expect({});
    EXPECT_TRUE(there.all() == image) << length;
  }
}

TEST_P(Transfer, Immediates) {
  for (const size_t length : kLengths) {
    for (const bool is_send : {true, false}) {
      there.write(0, Bytes(there.size()));
      const Bytes image = after_copy(here, there, length);
      const auto recv = peer.post_recv(is_send ? Sges{there.sge(kOffset, length)} : Sges{});
      Work work = is_send ? send({here.sge(1, length)}) : write({here.sge(1, length)}, there.at(kOffset));
      qp.send_cq->expect(
          {{qp.post(work.with_imm(kImm)), is_send ? HICAIN_WC_SEND : HICAIN_WC_RDMA_WRITE, length}});
      const hicain_cqe got =
          peer.recv_cq->expect({{recv, is_send ? HICAIN_WC_RECV : HICAIN_WC_RECV_RDMA_WITH_IMM, length}});
      EXPECT_TRUE(got.flags == HICAIN_WC_WITH_IMM && got.imm == kImm && there.all() == image) << length;
    }
  }
}

TEST_P(Transfer, ReadNeedsAReliableConnection) {
  if (GetParam().type == HICAIN_QPT_UC) {
    qp.send_cq->expect({{qp.post(write({}, {})), HICAIN_WC_RDMA_WRITE}});
    qp.send_cq->expect({failed(qp.post(read({here.sge(0, 8)}, there.at(0))), HICAIN_WC_LOC_QP_OP_ERR)});
    return;
  }
  for (const size_t length : kLengths) {
    const Bytes image = after_copy(there, here, length);
    qp.send_cq->expect(
        {{qp.post(read({here.sge(kOffset, length)}, there.at(1))), HICAIN_WC_RDMA_READ, length}});
    EXPECT_TRUE(here.all() == image) << length;
  }
}

INSTANTIATE_TEST_SUITE_P(, Transfer,
                         testing::Values(Path{"RcIpv4", HICAIN_QPT_RC, kIpv4, false},
                                         Path{"RcIpv6", HICAIN_QPT_RC, kIpv6, false},
                                         Path{"RcVlan", HICAIN_QPT_RC, kVlan, false},
                                         Path{"RcLoopback", HICAIN_QPT_RC, kIpv4, true},
                                         Path{"Uc", HICAIN_QPT_UC, kIpv4, false},
                                         Path{"UcLoopback", HICAIN_QPT_UC, kIpv6, true}),
                         [](const auto& path) { return path.param.name; });

struct Rc : Connection, testing::Test {
  // The most SGEs that a request can have: out of order in memory, and one of them empty with a wrong key.
  static Sges scattered(const Region& region, size_t piece) {
    Sges sges;
    for (size_t i = HICAIN_MAX_SGE; i-- > 0;)
      sges.push_back(i == 7 ? hicain_sge{} : region.sge(i * 999, piece));
    return sges;
  }
  static Bytes gathered(const Region& region, const Sges& sges) {
    Bytes bytes;
    for (const hicain_sge& sge : sges) {
      for (const uint8_t byte : region.read(sge.addr - region.iova, sge.length)) bytes.push_back(byte);
    }
    return bytes;
  }
};

TEST_F(Rc, ScatterListsOfTheLargestSize) {
  const Sges from = scattered(ma, 333);
  const Sges to = scattered(mb, 401);
  const Bytes message = gathered(ma, from);
  const auto recv = qb.post_recv(to);
  qa.post(send(from).unsignaled());
  qb.recv_cq->expect({{recv, HICAIN_WC_RECV, message.size()}});
  EXPECT_TRUE(std::ranges::equal(message, std::span<const uint8_t>(gathered(mb, to)).first(message.size())));

  qa.send_cq->expect({{qa.post(read(from, mb.at(40000))), HICAIN_WC_RDMA_READ, message.size()}});
  EXPECT_TRUE(gathered(ma, from) == mb.read(40000, message.size()));
}

TEST(Inline, DataComesFromTheRequestAndMaySpanPackets) {
  Connection c({.mtu_code = 1}, {.sges = HICAIN_MAX_INLINE / sizeof(hicain_sge)});
  for (const size_t length : {0, 1, 256, 257, int{HICAIN_MAX_INLINE}}) {
    const Bytes data = pattern(length, length);
    c.qa.send_cq->expect(
        {{c.qa.post(write({}, c.mb.at(0)).with_inline(data)), HICAIN_WC_RDMA_WRITE, length}});
    EXPECT_TRUE(c.mb.read(0, length) == data);
  }
}

TEST_F(Rc, AtomicsReturnTheOldWord) {
  mb.put<uint64_t>(8, 5);
  qa.send_cq->expect({{qa.post(fetch_add(ma.sge(0, 8), mb.at(8), ~uint64_t{0})), HICAIN_WC_FETCH_ADD, 8},
                      {qa.post(compare_swap(ma.sge(8, 8), mb.at(8), 5, 77)), HICAIN_WC_COMPARE_SWAP, 8},
                      {qa.post(compare_swap(ma.sge(16, 8), mb.at(8), 4, 99)), HICAIN_WC_COMPARE_SWAP, 8}});
  EXPECT_EQ((ma.get<std::array<uint64_t, 3>>(0)), (std::array<uint64_t, 3>{5, 4, 4}));
  EXPECT_EQ(mb.get<uint64_t>(8), 99);
}

TEST_F(Rc, AtomicsAndReadsSeeEarlierWrites) {
  ma.put<uint64_t>(0, 40);
  qa.post(write({ma.sge(0, 8)}, mb.at(0)).unsignaled());
  qa.post(fetch_add(ma.sge(8, 8), mb.at(0), 2).unsignaled());
  qa.send_cq->expect({{qa.post(read({ma.sge(16, 8)}, mb.at(0))), HICAIN_WC_RDMA_READ, 8}});
  EXPECT_EQ((ma.get<std::array<uint64_t, 3>>(0)), (std::array<uint64_t, 3>{40, 40, 42}));
}

TEST_F(Rc, AtomicWriteAndFlush) {
  qa.send_cq->expect(
      {{qa.post(atomic_write(mb.at(16), 0x1122334455667788)), HICAIN_WC_ATOMIC_WRITE, 8},
       {qa.post(flush(mb.at(0), kSize)), HICAIN_WC_FLUSH},
       {qa.post(flush(mb.at(0), 0)), HICAIN_WC_FLUSH},
       {qa.post(flush({0, mb.key}, 0, HICAIN_FLUSH_GLOBAL, HICAIN_FLUSH_REGION)), HICAIN_WC_FLUSH}});
  EXPECT_EQ(mb.get<uint64_t>(16), 0x1122334455667788);
}

TEST_F(Rc, EmptyRequestsNeedNoKey) {
  qa.send_cq->expect(
      {{qa.post(write({}, {1, 2})), HICAIN_WC_RDMA_WRITE}, {qa.post(read({}, {1, 2})), HICAIN_WC_RDMA_READ}});
}

TEST_F(Rc, AFenceHoldsAWriteUntilTheReadBeforeItIsDone) {
  const Bytes original = mb.read(0, 30000);
  qa.post(read({ma.sge(0, 30000)}, mb.at(0)).unsignaled());
  const auto id = qa.post(write({ma.sge(0, 30000)}, mb.at(30000)).with(HICAIN_SEND_FENCE));
  qa.send_cq->expect({{id, HICAIN_WC_RDMA_WRITE, 30000}});
  EXPECT_TRUE(mb.read(30000, 30000) == original);
}

TEST(Signaling, AQueuePairMaySignalEveryRequest) {
  Connection c({}, {.flags = HICAIN_QP_SIGNAL_ALL});
  c.qa.send_cq->expect({{c.qa.post(write({}, {}).unsignaled()), HICAIN_WC_RDMA_WRITE}});
}

}  // namespace
}  // namespace hicain::test
