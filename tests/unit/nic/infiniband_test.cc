// Data on InfiniBand: paths, lanes, partitions, port states, and adapters with two ports.
#include "base/lanes.h"
#include "nic/infiniband_rig.h"
#include "wire/icrc.h"

namespace hicain::test {
namespace {

namespace port_info = wire::port_info;

constexpr size_t kGrh = wire::kGrhSize;

struct InfiniBand : Subnet, testing::Test {
  void join(Link from_a = {.path = to_lid(kLidB)}, Link from_b = {.path = to_lid(kLidA)}) const {
    qa.connect(b.number, qb.number, from_a);
    qb.connect(a.number, qa.number, from_b);
  }
  // Sends over the connection, and returns the receiver's completion.
  hicain_cqe exchange(size_t length = 8) const {
    const auto recv = qb.post_recv({mb.sge(0, length)});
    qa.send_cq->expect({{qa.post(send({ma.sge(0, length)})), HICAIN_WC_SEND, length}});
    EXPECT_TRUE(mb.read(0, length) == ma.read(0, length));
    return qb.recv_cq->expect({{recv, HICAIN_WC_RECV, length}});
  }
  uint64_t send_datagram(const hicain_address& address, uint32_t qkey = kQkey) {
    const uint64_t id = ua.post(send({ma.sge(0, 8)}).to(a.make_ah(address), ub.number, qkey));
    ua.send_cq->expect({{id, HICAIN_WC_SEND, 8}});
    return id;
  }

  Qp& qa = a.make_qp();
  Qp& qb = b.make_qp();
  Qp& ua = a.make_datagram_qp();
  Qp& ub = b.make_datagram_qp();
};

TEST_F(InfiniBand, AConnectionNeedsOnlyLids) {
  join({.path = to_lid(kLidB, 3)});
  for (const size_t length : {0, 1, 1025, 9000}) {
    const hicain_cqe cqe = exchange(length);
    EXPECT_TRUE(cqe.slid == kLidA && cqe.sl == 3 && cqe.flags == 0 && cqe.port == 1);
  }
  qa.send_cq->expect({{qa.post(read({ma.sge(0, 5000)}, mb.at(20000))), HICAIN_WC_RDMA_READ, 5000}});
  EXPECT_TRUE(ma.read(0, 5000) == mb.read(20000, 5000));
}

TEST_F(InfiniBand, AConnectionHearsOnlyItsPeersLid) {
  join({.path = to_lid(kLidB)}, {.path = to_lid(kLidA + 1)});
  qb.post_recv();
  qa.post(send());
  qb.recv_cq->expect({});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_unknown_qp), 1);
}

TEST_F(InfiniBand, ADatagramHasAGrhOnlyIfItsPathDoes) {
  auto recv = ub.post_recv({mb.sge(0, 100)});
  send_datagram(to_lid(kLidB, 9));
  hicain_cqe cqe = ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 8}});
  EXPECT_TRUE(cqe.flags == 0 && cqe.slid == kLidA && cqe.sl == 9 && cqe.src_qp == ua.number);
  EXPECT_TRUE(mb.read(kGrh, 8) == ma.read(0, 8));

  recv = ub.post_recv({mb.sge(0, 100)});
  send_datagram(with_grh(to_lid(kLidB), link_local_gid(a)));
  send_datagram(to_lid(kLidB + 1));
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_unknown_gid), 2);
  send_datagram(with_grh(to_lid(kLidB), link_local_gid(b)));
  cqe = ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 8}});
  EXPECT_EQ(cqe.flags, HICAIN_WC_GRH);
  EXPECT_TRUE(wire::parse_grh(mb.read(0, kGrh).data()).sgid == link_local_gid(a));

  hicain_address unassigned = with_grh(to_lid(kLidB), link_local_gid(b));
  unassigned.sgid_index = 1;
  EXPECT_EQ(a.run(HICAIN_CMD_CREATE_AH, 999, {.ah = {unassigned, kPd}}), HICAIN_INVALID);
}

TEST_F(InfiniBand, PathBitsChooseAmongThePortsLids) {
  for (Node* node : {&a, &b}) set(*node, port_info::kId, {{port_info::kLmc, 2}});
  hicain_address address = to_lid(kLidB + 3);
  address.src_path_bits = 4 + 2;
  const auto recv = ub.post_recv({mb.sge(0, 100)});
  send_datagram(address);
  const hicain_cqe cqe = ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 8}});
  EXPECT_TRUE(cqe.slid == kLidA + 2 && cqe.dlid_path_bits == 3);
}

TEST_F(InfiniBand, PathsFollowANewLidAndNewVls) {
  join({.path = to_lid(kLidB, 1)}, {.path = to_lid(20)});
  const Work datagram = send().to(a.make_ah(to_lid(kLidB, 1)), ub.number, kQkey);
  set(a, port_info::kId, {{port_info::kLid, 20}});
  set(a, wire::sl_to_vl::kId, {{wire::sl_to_vl::kTable, 0x05f0'0000'0000'0000}});
  a.plug.blocked_lanes = 0xff & ~(1U << 5);
  EXPECT_EQ(exchange().slid, 20);
  const auto recv = ub.post_recv({mb.sge(0, kGrh)});
  ua.send_cq->expect({{ua.post(datagram), HICAIN_WC_SEND, 0}});
  EXPECT_EQ(ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh}}).slid, 20);

  send_datagram(to_lid(kLidB, 2));  // VL15 stands for no VL
  EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_discards), 1);
}

TEST_F(InfiniBand, OnlyAnActivePortSendsAndAnArmedOneReceives) {
  ub.post_recv({mb.sge(0, 100)});
  set_state(b, wire::PortState::kDown);
  send_datagram(to_lid(kLidB));
  ub.recv_cq->expect({});
  set_state(b, wire::PortState::kArmed);
  send_datagram(to_lid(kLidB));
  EXPECT_EQ(ub.recv_cq->poll().size(), 1);

  ub.send_cq->expect({{ub.post(send().to(b.make_ah(to_lid(kLidA)), ua.number, kQkey)), HICAIN_WC_SEND, 0}});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_tx_rdma_discards), 1);
  EXPECT_EQ(a.counter(HICAIN_COUNTER_rx_rdma_packets), 0);
}

TEST_F(InfiniBand, NothingLeavesThatExceedsTheNeighborsMtu) {
  set(a, port_info::kId, {{port_info::kNeighborMtu, 1}});
  const uint32_t ah = a.make_ah(to_lid(kLidB));
  const auto recv = ub.post_recv({mb.sge(0, 999)});
  for (const size_t length : {257, 256}) ua.post(send({ma.sge(0, length)}).to(ah, ub.number, kQkey));
  ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 256}});
  EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_discards), 1);
}

TEST_F(InfiniBand, PartitionsAreEnforcedAndViolationsCounted) {
  const auto key = wire::pkey_table::kPkey;
  set(a, wire::pkey_table::kId, {{key[1], 0x0005}, {key[2], 0x0006}, {key[3], 0x8007}});
  set(b, wire::pkey_table::kId, {{key[9], 0x8005}, {key[10], 0x0006}});
  join({.path = to_lid(kLidB), .pkey_index = 1}, {.path = to_lid(kLidA), .pkey_index = 9});
  EXPECT_EQ(exchange().pkey_index, 9);

  // Two limited members, a stranger, and a partition that the port has and the queue pair has not.
  const Qp& limited = b.make_datagram_qp({.type = HICAIN_QPT_UD, .pkey_index = 10});
  limited.post_recv({mb.sge(0, 100)});
  for (const uint16_t index : {2, 3, 0}) {
    a.make_datagram_qp({.type = HICAIN_QPT_UD, .pkey_index = index})
        .post(send().to(a.make_ah(to_lid(kLidB)), limited.number, kQkey));
  }
  limited.recv_cq->expect({});
  send_datagram(to_lid(kLidB), kQkey + 1);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_pkey_violations), 3);
  EXPECT_TRUE(query_port(b).pkey_violations == 3 && query_port(b).qkey_violations == 1);
  EXPECT_EQ(ua.modify({.pkey_index = HICAIN_IB_PKEY_TABLE_SIZE}, HICAIN_QP_PKEY_INDEX), HICAIN_INVALID);
}

TEST_F(InfiniBand, APortLoopsBackItsOwnLid) {
  const Qp& other = a.make_qp();
  connect(qa, other, {.path = to_lid(kLidA)});
  qa.send_cq->expect({{qa.post(write({ma.sge(0, 3000)}, ma.at(4000))), HICAIN_WC_RDMA_WRITE, 3000}});
  EXPECT_TRUE(ma.read(4000, 3000) == ma.read(0, 3000));
  EXPECT_EQ(a.counter(HICAIN_COUNTER_tx_rdma_packets), 0);
}

TEST_F(InfiniBand, MulticastReachesMembersHereAndThere) {
  const hicain_address address = with_grh(to_lid(0xc001), wire::Gid::from(0xff12'401b'ffff'0000, 1));
  hicain_cmd_gid group{};
  std::ranges::copy(address.dgid, std::begin(group.gid));
  for (const Qp* qp : {&ua, &ub}) qp->node.must(HICAIN_CMD_ATTACH_MCAST, qp->number, {.gid = group});
  const std::array recvs{ua.post_recv({ma.sge(100, 99)}), ub.post_recv({mb.sge(0, 99)})};

  hicain_address unicast_lid = address;
  unicast_lid.dlid = kLidB;
  for (const hicain_address& to : {unicast_lid, address})
    ua.post(send({ma.sge(0, to.dlid % 7)}).to(a.make_ah(to), wire::kMask24, kQkey));
  ua.recv_cq->expect({{recvs[0], HICAIN_WC_RECV, kGrh + 0xc001 % 7}});
  EXPECT_EQ(ub.recv_cq->expect({{recvs[1], HICAIN_WC_RECV, kGrh + 0xc001 % 7}}).flags, HICAIN_WC_GRH);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_rdma_multicast_packets), 1);
}

TEST_F(InfiniBand, BothCrcsAreCheckedWhenPresent) {
  const wire::Envelope envelope(wire::IbRoute{.dlid = wire::Lid{kLidB}, .slid = wire::Lid{kLidA}});
  wire::Transport header{.opcode = wire::opcode(wire::Service::kUd, wire::Op::kSendOnly),
                         .dest_qp = wire::Qpn{ub.number},
                         .qkey = kQkey};
  Bytes good(envelope.frame_size(header, 4));
  envelope.emit(header, 4, good);
  wire::seal(good);
  Bytes bad_vcrc = good;
  bad_vcrc.back() ^= 1;
  Bytes bad_icrc = good;
  bad_icrc[good.size() - 8] ^= 1;
  wire::seal_vcrc(bad_icrc);

  const auto recv = ub.post_recv({mb.sge(0, 100)});
  for (const Bytes& frame : {bad_vcrc, bad_icrc, Bytes(good.begin(), good.end() - 4), good}) {
    ASSERT_TRUE(send_frame(cable.first, 0, {frame}));
  }
  cable.first.flush();
  ub.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh + 4}});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_icrc_errors), 2);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_malformed_packets), 1);
}

TEST_F(InfiniBand, APathOfTheOtherLinkLayerSendsNothing) {
  join();
  a.device.set_infiniband(1, false);
  a.expect_events({{HICAIN_EVENT_LID_CHANGE, 1},
                   {HICAIN_EVENT_SM_CHANGE, 1},
                   {HICAIN_EVENT_PKEY_CHANGE, 1},
                   {HICAIN_EVENT_GID_CHANGE, 1},
                   {HICAIN_EVENT_PORT_ERR, 1}});
  EXPECT_EQ(a.device.read_register(HICAIN_REG_LINK), HICAIN_LINK_UP);
  const auto sent = qa.post(send());
  qa.send_cq->expect({});
  EXPECT_TRUE(a.counter(HICAIN_COUNTER_tx_rdma_packets) == 0 &&
              a.counter(HICAIN_COUNTER_tx_rdma_discards) == 1);

  const Qp& kernel = a.make_datagram_qp({.type = HICAIN_QPT_GSI, .flags = HICAIN_QP_PRIVILEGED});
  a.must(HICAIN_CMD_FAIL_USER_QPS, 0);
  qa.send_cq->expect({flushed(sent)});
  EXPECT_EQ(kernel.state(), HICAIN_QPS_RTS);
}

// Port 1 is Ethernet and port 2 InfiniBand.
struct TwoPorts : testing::Test {
  TwoPorts() {
    activate(a, 1, 2);
    activate(b, 2, 2);
  }

  Fabric fabric;
  std::pair<Cable&, Cable&> first = fabric.add_cable();
  std::pair<Cable&, Cable&> second = fabric.add_cable();
  Node& a = fabric.add_node(first.first, &second.first);
  Node& b = fabric.add_node(first.second, &second.second);
  Region ma = a.make_region(kPageSize);
  Region mb = b.make_region(kPageSize);
};

TEST_F(TwoPorts, EachHasItsOwnLinkLayerAddressesAndCounters) {
  EXPECT_EQ(a.device.read_register(HICAIN_REG_LINK), HICAIN_LINK_UP);
  EXPECT_EQ(a.device.read_register(HICAIN_REG_LINK + HICAIN_REG_PORT_STRIDE),
            HICAIN_LINK_UP | HICAIN_LINK_INFINIBAND);
  const hicain_cmd_device device = b.must(HICAIN_CMD_QUERY_DEVICE, 0).device;
  EXPECT_EQ(device.ports, 2);
  EXPECT_EQ(std::to_array(device.macs[1]), (wire::Mac{0x02, 0x48, 0x43, 1, 0, 2}));
  const hicain_cmd_port port = query_port(b, 2);
  EXPECT_EQ(wire::Gid::from(std::data(port.gids[0])).guid(), 0x0248'4341'4901'0002);

  const std::array<Qp*, 4> qps{&a.make_qp(), &b.make_qp(), &a.make_qp(), &b.make_qp()};
  connect(*qps[0], *qps[1]);
  qps[2]->connect(b.number, qps[3]->number, {.path = to_lid(2, 0, 2)});
  qps[3]->connect(a.number, qps[2]->number, {.path = to_lid(1, 0, 2)});
  // A full lane on one port holds up nothing on the other.
  a.plug.blocked_lanes = 1;
  const auto held = qps[0]->post(write({ma.sge(0, 8)}, mb.at(0)));
  EXPECT_EQ(
      qps[2]
          ->send_cq->expect({{qps[2]->post(write({ma.sge(0, 2048)}, mb.at(0))), HICAIN_WC_RDMA_WRITE, 2048}})
          .port,
      2);
  a.plug.blocked_lanes = 0;
  qps[0]->send_cq->expect({{held, HICAIN_WC_RDMA_WRITE, 8}});
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_rdma_packets, 1), 1);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_rdma_packets, 2), 2);
}

TEST_F(TwoPorts, APacketReachesOnlyTheQueuePairsOfItsPort) {
  const Qp& from = a.make_datagram_qp({.type = HICAIN_QPT_GSI, .port = 2});
  const Qp& other_gsi = b.make_datagram_qp({.type = HICAIN_QPT_GSI});
  const Qp& gsi = b.make_datagram_qp({.type = HICAIN_QPT_GSI, .port = 2});
  const Qp& ordinary = b.make_datagram_qp();
  for (const Qp* qp : {&other_gsi, &ordinary}) qp->post_recv({mb.sge(0, 100)});
  const auto recv = gsi.post_recv({mb.sge(0, 100)});

  const uint32_t ah = a.make_ah(to_lid(2, 0, 2));
  from.post(send({ma.sge(0, 4)}).to(ah, gsi.number, wire::kGsiQkey));  // only the device knows this number
  from.post(send().to(ah, ordinary.number, kQkey));
  from.post(send().to(ah, 1, wire::kGsiQkey));
  EXPECT_EQ(gsi.recv_cq->expect({{recv, HICAIN_WC_RECV, kGrh}}).src_qp, 1);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_rx_unknown_qp, 2), 2);

  EXPECT_EQ(gsi.modify({.port = 1}, HICAIN_QP_PORT), HICAIN_INVALID);
  ordinary.send_cq->expect(
      {failed(ordinary.post(send().to(b.make_ah(to_lid(1, 0, 2)), 1, 0)), HICAIN_WC_LOC_QP_OP_ERR)});
}

}  // namespace
}  // namespace hicain::test
