// Seeded damage to all that a guest or a peer controls. The sanitizers watch the device's own memory, and the
// fixture fails a device that never comes to rest.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/script.h"
#include "wire/icrc.h"

namespace hicain::test {
namespace {

struct Untrusted : testing::Test {
  size_t below(size_t limit) { return random() % limit; }
  void damage(std::span<uint8_t> bytes) {
    for (size_t left = 1 + below(3); left > 0; --left) {
      uint8_t& byte = bytes[below(bytes.size())];
      const std::array<size_t, 5> values{0, 0xff, byte + 1U, byte ^ 1U << below(8), below(256)};
      byte = values[below(values.size())];
    }
  }
  Work any_work(const Region& here, const Region& there, uint32_t window) {
    const Sges sges{here.sge(below(9000), below(3000)), here.sge(0, below(9))};
    const std::array works{send(sges),
                           send().with_inline(Bytes(9)).invalidating(window),
                           write(sges, there.at(0)).with_imm(1),
                           read(sges, there.at(0)),
                           fetch_add(here.sge(0, 8), there.at(0), 1),
                           atomic_write(there.at(0), 1),
                           flush(there.at(0), 8),
                           bind(window, sges[0], kRemoteAccess),
                           invalidate(window)};
    return works[below(works.size())];
  }
  // A packet that the queue pair might expect next, or nearly.
  Bytes any_frame(const Script& s, const Qp& qp, wire::Service service, uint32_t srqn) {
    const hicain_qp_attr attr = qp.query();
    const auto op = static_cast<wire::Op>(service == wire::Service::kUd ? 4 + below(2) : below(32));
    const std::array sizes{size_t{0}, size_t{8}, size_t{kMtu}, below(2 * size_t{kMtu})};
    const size_t size = sizes[below(sizes.size())];
    wire::Transport header = s.header(op, 0, 8 * below(s.memory.size() / 8), size << below(2));
    header.opcode = wire::opcode(service, op);
    header.psn = header.info().is_response() ? wire::Psn(attr.sq_psn - below(5))
                                             : wire::Psn(attr.rq_psn + 1 - below(3));
    header.dest_qp = wire::Qpn{qp.number};
    header.srqn = srqn;
    header.qkey = kQkey;
    header.syndrome = below(4) << 5 | below(4);
    header.flush_type = HICAIN_FLUSH_GLOBAL;
    Bytes frame = s.frame_of(header, Bytes(header.info().has(wire::kPayload) ? size : 0));
    if (below(3) == 0) damage(std::span(frame).first(std::min<size_t>(frame.size(), 100)));
    if (below(30) == 0) frame.resize(1 + below(frame.size() + 9));
    if (below(30) != 0) wire::seal(frame);
    return frame;
  }

  std::mt19937 random{1};
};

TEST_F(Untrusted, Frames) {
  Script s;
  Node& node = s.node;
  const Region closed = node.make_region(kPageSize, HICAIN_ACCESS_LOCAL_WRITE);
  const Bytes secret = closed.all();
  const uint32_t window = node.make_key(HICAIN_KEY_WINDOW_2);
  Cq& cq = node.make_cq();
  const Srq& srq = node.make_srq(4, {.pd = kPd, .is_xrc = 1, .cq = cq.number});
  const std::vector<std::pair<const Qp*, wire::Service>> targets{
      {&node.make_qp({.cq = &cq}), wire::Service::kRc},
      {&node.make_qp({.type = HICAIN_QPT_UC, .cq = &cq}), wire::Service::kUc},
      {&node.make_qp({.type = HICAIN_QPT_UD, .cq = &cq}), wire::Service::kUd},
      {&node.make_qp({.type = HICAIN_QPT_XRC_TGT}), wire::Service::kXrc}};
  std::set<unsigned> statuses;
  uint64_t frames = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto& [qp, service] = targets[below(targets.size())];
    qp->move_to(HICAIN_QPS_RESET);
    qp->connect(Script::kPeer, Script::kPeerQpn);
    qp->modify({.qkey = kQkey}, HICAIN_QP_QKEY);
    const Sges room{s.memory.sge(0, below(3000))};
    if (srq.ring.header().guest_index == srq.ring.header().device_index) srq.post(room);
    for (int i = 0; i < 3 && qp->rq.entries > 0; ++i) {
      qp->post_recv(room);
      if (service == wire::Service::kRc) qp->post(any_work(s.memory, s.memory, window));
    }
    s.take();
    for (int i = 0; i < 20 && qp->state() != HICAIN_QPS_ERR; ++i, ++frames) {
      s.put_frame(any_frame(s, *qp, service, srq.number));
      s.take();
    }
    for (const hicain_cqe& cqe : cq.poll()) statuses.insert(cqe.status);
    node.take_events();
  }
  EXPECT_EQ(node.counter(HICAIN_COUNTER_rx_rdma_packets) + node.counter(HICAIN_COUNTER_rx_filtered) +
                node.counter(HICAIN_COUNTER_rx_drops),
            frames);
  EXPECT_TRUE(closed.all() == secret && node.memory.strays == 0);
  EXPECT_GE(statuses.size(), 7) << "the damage no longer reaches the transport";
}

TEST_F(Untrusted, EachDescriptorCompletesExactlyOnce) {
  Connection c({.rnr_retry = 0}, {.flags = HICAIN_QP_SIGNAL_ALL | HICAIN_QP_PRIVILEGED, .sges = 4});
  const uint32_t window = c.a.make_key(HICAIN_KEY_WINDOW_2);
  const auto damage_newest = [&](const GuestRing& ring) {
    const size_t slot = ring.slot(ring.header().guest_index - 1);
    Bytes entry = ring.read(slot, ring.stride);
    damage(std::span(entry).subspan(sizeof(uint64_t)));
    ring.write(slot, entry);
  };
  for (int round = 0; round < 4000; ++round) {
    const uint64_t recv = c.qb.post_recv({c.mb.sge(0, 4000)});
    const uint64_t sent = c.qa.post(any_work(c.ma, c.mb, window));
    damage_newest(below(4) == 0 ? c.qb.rq : c.qa.sq);
    c.fabric.settle();
    c.qb.move_to(HICAIN_QPS_ERR);
    c.fabric.settle();
    for (const auto& [cq, wr_id] : {std::pair(c.qa.send_cq, sent), {c.qb.recv_cq, recv}}) {
      const auto cqes = cq->poll();
      ASSERT_TRUE(cqes.size() == 1 && cqes[0].wr_id == wr_id) << round;
    }
    c.reconnect({.rnr_retry = 0});
  }
  EXPECT_GT(c.a.counter(HICAIN_COUNTER_bad_descriptors), 0);
  EXPECT_GT(c.b.counter(HICAIN_COUNTER_bad_descriptors), 0);
  EXPECT_EQ(c.a.memory.strays + c.b.memory.strays, 0);
}

TEST_F(Untrusted, IndexesAndDoorbellsThatMakeNoSenseAreCounted) {
  Connection c;
  c.a.device.write_register(pci::kQpDoorbell, 12345);
  c.a.device.write_register(HICAIN_REG_COMMAND, kPageSize);
  c.a.device.write_register(HICAIN_REG_LINK, 1);
  c.qa.sq.set_guest_index(c.qa.sq.entries + 1);
  c.a.device.write_register(pci::kQpDoorbell, c.qa.number);
  c.a.expect_events({{HICAIN_EVENT_QP_FATAL, c.qa.number}});
  c.qa.send_cq->expect({});
  EXPECT_EQ(c.a.counter(HICAIN_COUNTER_bad_descriptors), 4);
}

// Replays a driver's own commands, out of order and damaged, while its queues are busy.
TEST_F(Untrusted, CommandsAndRingHeaders) {
  std::set<unsigned> statuses;
  for (int round = 0; round < 60; ++round) {
    Pair pair;
    Node& a = pair.a;
    std::vector<hicain_command> commands;
    a.on_command = [&](const hicain_command& command) { commands.push_back(command); };
    Srq& srq = a.make_srq();
    const Qp& qp = a.make_qp({.srq = &srq});
    const Qp& peer = pair.b.make_qp();
    connect(qp, peer);
    const Qp& datagram = a.make_datagram_qp();
    const uint32_t ah = a.make_ah(address_of(a.number));
    const uint32_t window = a.make_key(HICAIN_KEY_WINDOW_2);
    const Region here = a.make_region(4 * kPageSize);
    const Region there = pair.b.make_region(4 * kPageSize);
    const GuestRing net(a.memory, 4, sizeof(hicain_net_entry));
    a.must(HICAIN_CMD_NET_START, 1, {.net = {a.describe(net), a.describe(net)}});
    a.must(HICAIN_CMD_ATTACH_MCAST, datagram.number, {.gid = {.gid = {0xff}}});
    a.on_command = nullptr;
    const std::array rings{&qp.sq,
                           &datagram.rq,
                           &net,
                           &std::as_const(srq).ring,
                           &std::as_const(*qp.send_cq).ring,
                           &std::as_const(a).event_ring};

    for (int step = 0; step < 200; ++step) {
      srq.post({here.sge(0, 4000)});
      qp.post(any_work(here, there, window));
      peer.post(write({there.sge(0, 3000)}, here.at(0)).with_imm(1));
      datagram.post(send().to(ah, datagram.number, kQkey));

      hicain_command command = commands[below(commands.size())];
      if (below(2) == 0) command.opcode += below(4);
      if (below(2) == 0) command.id += below(3);
      if (below(2) == 0) damage(nic::bytes_of(command).first(112));
      const uint32_t opcode = command.opcode % 32;
      if (opcode != HICAIN_CMD_RDMA_STOP || step > 150) {
        statuses.insert(a.run(static_cast<hicain_opcode>(opcode), command.id, command));
      }
      if (below(20) == 0) rings[below(rings.size())]->put<uint32_t>(4 * below(2), random() >> below(32));
      a.device.write_register(HICAIN_REG_NET_DOORBELL + 8 * below(2), random());
      a.device.poll(pair.fabric.now());
      pair.b.device.poll(pair.fabric.now());
    }

    a.restart();
    const Qp& fresh = a.make_qp();
    connect(fresh, pair.b.make_qp());
    fresh.send_cq->expect({{fresh.post(write({}, {})), HICAIN_WC_RDMA_WRITE}});
  }
  EXPECT_EQ(statuses,
            (std::set<unsigned>{HICAIN_OK, HICAIN_NO_OBJECT, HICAIN_NO_RESOURCES, HICAIN_BAD_ADDRESS,
                                HICAIN_BUSY, HICAIN_EXISTS, HICAIN_INVALID, HICAIN_UNSUPPORTED}));
}

}  // namespace
}  // namespace hicain::test
