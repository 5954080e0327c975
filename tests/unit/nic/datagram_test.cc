// UD and the GSI: what a receiver is told of the sender, Q_Keys, and multicast.
#include <gtest/gtest.h>

#include "support/fabric.h"

namespace hicain::test {
namespace {

constexpr size_t kGrh = wire::kGrhSize;

struct Datagram : Pair, testing::Test {
  Work to_b(size_t length, uint32_t qkey = kQkey) const {
    return send({ma.sge(0, length)}).to(ah, qb.number, qkey);
  }

  Qp& qa = a.make_datagram_qp();
  Qp& qb = b.make_datagram_qp();
  Region ma = a.make_region(2 * kPageSize);
  Region mb = b.make_region(2 * kPageSize);
  uint32_t ah = a.make_ah(address_of(b.number));
};

TEST_F(Datagram, TheIpHeaderComesBeforeThePayload) {
  for (const GidIndex gid : {kIpv4, kIpv6, kVlan}) {
    ah = a.make_ah(address_of(b.number, gid));
    for (const size_t length : {0, 1, 4, 5, 4095, 4096}) {
      ma.write(0, pattern(length, length + gid));
      const auto recv = qb.post_recv({mb.sge(0, kGrh), mb.sge(100, length)});
      qa.send_cq->expect({{qa.post(to_b(length).with_imm(7)), HICAIN_WC_SEND, length}});
      const hicain_cqe cqe = qb.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + length}});
      EXPECT_TRUE(mb.read(100, length) == ma.read(0, length));
      EXPECT_TRUE(cqe.src_qp == qa.number && cqe.imm == 7);
      EXPECT_EQ(std::to_array(cqe.smac), pci::identity_of_node(a.number).mac);
      EXPECT_EQ(cqe.flags, HICAIN_WC_GRH | HICAIN_WC_WITH_IMM | HICAIN_WC_WITH_SMAC |
                               HICAIN_WC_WITH_NETWORK_TYPE | (gid == kVlan ? HICAIN_WC_WITH_VLAN : 0));
      EXPECT_EQ(cqe.vlan_id, gid == kVlan ? kVlanId : 0xffff);
      EXPECT_EQ(cqe.network_type, gid == kIpv6 ? HICAIN_NETWORK_IPV6 : HICAIN_NETWORK_IPV4);
      const Bytes grh = mb.read(0, kGrh);
      EXPECT_TRUE((gid == kIpv6 ? wire::Gid::from(&grh[8]) : wire::Gid::from_ipv4(&grh[32])) ==
                  gid_of(a.number, gid));
    }
  }
}

TEST_F(Datagram, AWrongQkeyIsCountedAndTheHighBitMeansOurOwn) {
  const auto recv = qb.post_recv({mb.sge(0, 100)});
  qa.post(to_b(1, kQkey + 1));
  qa.post(to_b(2, 0x80000000));
  qb.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 2}});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_qkey_violations), 1);
}

// C10-93.1.1: it is not sent, and that is no error.
TEST_F(Datagram, OneOverThePortsMtuIsDiscarded) {
  a.must(HICAIN_CMD_SET_ROCE_MTU, 1, {.mtu = 3});
  const auto recv = qb.post_recv({mb.sge(0, kPageSize)});
  qa.send_cq->expect(
      {{qa.post(to_b(1025)), HICAIN_WC_SEND, 1025}, {qa.post(to_b(1024)), HICAIN_WC_SEND, 1024}});
  qb.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 1024}});
  EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_discards), 1);
}

TEST_F(Datagram, APortThatItsHostHasDownNeitherSendsNorReceives) {
  qb.post_recv({mb.sge(0, 100)});
  for (Node* down : {&a, &b}) {
    down->must(HICAIN_CMD_SET_ROCE_MTU, 1, {.mtu = 0});
    qa.post(to_b(1));
    qb.recv_cq->expect({});
    down->must(HICAIN_CMD_SET_ROCE_MTU, 1, {.mtu = 5});
  }
  EXPECT_TRUE(a.counter(HICAIN_COUNTER_tx_rdma_discards) == 1 &&
              b.counter(HICAIN_COUNTER_rx_unknown_gid) == 1);
}

TEST_F(Datagram, GsiUsesTheWellKnownQkey) {
  const Qp& from = a.make_datagram_qp({.type = HICAIN_QPT_GSI});
  const Qp& to = b.make_datagram_qp({.type = HICAIN_QPT_GSI});
  const auto recv = to.post_recv({mb.sge(0, kGrh + 256)});
  from.post(send().to(ah, 1, kQkey));
  from.post(send({ma.sge(0, 256)}).to(ah, 1, wire::kGsiQkey));
  EXPECT_EQ(to.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 256}}).src_qp, 1);
}

TEST_F(Datagram, AMissingOrShortReceiveCostsOnlyThatMessage) {
  qa.send_cq->expect({{qa.post(to_b(8)), HICAIN_WC_SEND, 8}});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_out_of_buffer), 1);
  const auto too_short = qb.post_recv({mb.sge(0, kGrh + 7)});
  const auto enough = qb.post_recv({mb.sge(0, kGrh + 8)});
  qa.post(to_b(8));
  qa.post(to_b(8));
  qb.recv_cq->expect({failed(too_short, HICAIN_WC_LOC_LEN_ERR), {enough, HICAIN_WC_RECV, kGrh + 8}});
}

TEST_F(Datagram, ASendErrorStopsOnlyTheSendQueueUntilItIsMadeReadyAgain) {
  const uint32_t foreign = a.make_ah(address_of(b.number), kOtherPd);
  const std::vector<std::pair<Work, hicain_wc_status>> cases{
      {to_b(HICAIN_MAX_MTU + 1), HICAIN_WC_LOC_LEN_ERR},
      {send({{ma.iova, 8, ma.key + 1}}).to(ah, qb.number, kQkey), HICAIN_WC_LOC_PROT_ERR},
      {send().to(foreign, qb.number, kQkey), HICAIN_WC_LOC_QP_OP_ERR},
      {send().to(9999, qb.number, kQkey), HICAIN_WC_LOC_QP_OP_ERR},
      {write({}, {}), HICAIN_WC_LOC_QP_OP_ERR},
      {invalidate(ma.key), HICAIN_WC_LOC_QP_OP_ERR}};
  const uint32_t back = b.make_ah(address_of(a.number));
  for (const auto& [work, status] : cases) {
    qa.send_cq->expect({failed(qa.post(work), status), flushed(qa.post(to_b(1)))});
    EXPECT_EQ(qa.state(), HICAIN_QPS_SQE);
    const auto recv = qa.post_recv({ma.sge(0, kGrh)});
    qb.post(send().to(back, qa.number, kQkey));
    qa.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh}});

    EXPECT_EQ(qa.move_to(HICAIN_QPS_RTS), HICAIN_OK);
    qa.send_cq->expect({{qa.post(to_b(1)), HICAIN_WC_SEND, 1}});
  }
}

TEST_F(Datagram, MulticastReachesEachMemberOnceHereAndThere) {
  const Qp& second = b.make_datagram_qp();
  const Qp& deaf = a.make_datagram_qp({.type = HICAIN_QPT_UD, .flags = HICAIN_QP_BLOCK_MCAST_LOOPBACK});
  for (const GidIndex gid : {kIpv4, kIpv6}) {
    hicain_address address = address_of(9, gid);
    address.dgid[gid == kIpv4 ? 12 : 0] = gid == kIpv4 ? 239 : 0xff;
    hicain_cmd_gid group{};
    std::ranges::copy(address.dgid, std::begin(group.gid));
    const std::array<const Qp*, 5> members{&qa, &qb, &qb, &second, &deaf};
    for (const Qp* qp : members) qp->node.must(HICAIN_CMD_ATTACH_MCAST, qp->number, {.gid = group});
    const Work work = send({ma.sge(500, 9)}).to(a.make_ah(address), wire::kMask24, kQkey);

    const std::array recvs{qa.post_recv({ma.sge(0, 99)}), qb.post_recv({mb.sge(0, 99)}),
                           second.post_recv({mb.sge(100, 99)})};
    deaf.post(work);
    qa.recv_cq->expect({{recvs[0], HICAIN_WC_RECV, kGrh + 9}});
    qb.recv_cq->expect({{recvs[1], HICAIN_WC_RECV, kGrh + 9}});
    second.recv_cq->expect({{recvs[2], HICAIN_WC_RECV, kGrh + 9}});
    EXPECT_TRUE(ma.read(kGrh, 9) == ma.read(500, 9) && mb.read(100 + kGrh, 9) == ma.read(500, 9));

    for (const Qp* qp : std::array<const Qp*, 3>{&qa, &qb, &second}) {
      qp->node.must(HICAIN_CMD_DETACH_MCAST, qp->number, {.gid = group});
    }
    EXPECT_EQ(b.run(HICAIN_CMD_DETACH_MCAST, qb.number, {.gid = group}), HICAIN_INVALID);
    deaf.post(work);
    fabric.settle();
    // Any further copy would have found no receive.
    EXPECT_EQ(a.counter(HICAIN_COUNTER_out_of_buffer) + b.counter(HICAIN_COUNTER_out_of_buffer), 0);
  }
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_unknown_gid), 2);
}

}  // namespace
}  // namespace hicain::test
