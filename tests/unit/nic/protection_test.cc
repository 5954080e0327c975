// Every check on keys, bounds and rights, with the completion and the event that each failure gives.
#include <gtest/gtest.h>

#include "support/fabric.h"

namespace hicain::test {
namespace {

constexpr uint32_t kRead = HICAIN_ACCESS_REMOTE_READ;
constexpr uint32_t kWrite = HICAIN_ACCESS_REMOTE_WRITE;

struct Protection : Connection, testing::Test {
  // The request fails and takes the next one with it. Leaves the connection working again.
  void expect_failure(const Work& work, hicain_wc_status status, Where where = Where::current()) {
    const Bytes before = mb.all();
    qa.send_cq->expect({failed(qa.post(work), status), flushed(qa.post(write({ma.sge(0, 9)}, mb.at(0))))},
                       where);
    const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "aftermath");
    std::vector<hicain_event> events;
    if (status == HICAIN_WC_REM_ACCESS_ERR) events = {{HICAIN_EVENT_QP_ACCESS_ERR, qb.number}};
    if (status == HICAIN_WC_REM_INV_REQ_ERR) events = {{HICAIN_EVENT_QP_REQ_ERR, qb.number}};
    b.expect_events(events);
    EXPECT_EQ(qa.state(), HICAIN_QPS_ERR);
    EXPECT_EQ(qb.state(), events.empty() ? HICAIN_QPS_RTS : HICAIN_QPS_ERR);
    EXPECT_TRUE(mb.all() == before);
    reconnect();
  }
  void expect_denied(Remote place, size_t length = 1, Where where = Where::current()) {
    expect_failure(read({ma.sge(0, length)}, place), HICAIN_WC_REM_ACCESS_ERR, where);
  }
  void expect_readable(Remote place, const Bytes& bytes, Where where = Where::current()) {
    qa.send_cq->expect({{qa.post(read({ma.sge(0, bytes.size())}, place)), HICAIN_WC_RDMA_READ, bytes.size()}},
                       where);
    EXPECT_TRUE(ma.read(0, bytes.size()) == bytes) << "line " << where.line();
  }
  void on_b(const Work& work, hicain_wc_opcode opcode, Where where = Where::current()) {
    qb.send_cq->expect({{qb.post(work), opcode}}, where);
  }
  void refused_on_b(const Work& work, Where where = Where::current()) {
    qb.send_cq->expect({failed(qb.post(work), HICAIN_WC_MW_BIND_ERR)}, where);
    reconnect();
  }
  // Each remote operation on eight bytes, with the right that it needs.
  [[nodiscard]] std::vector<std::pair<Work, uint32_t>> operations_on(Remote place) const {
    return {{write({ma.sge(0, 8)}, place), kWrite},
            {read({ma.sge(0, 8)}, place), kRead},
            {fetch_add(ma.sge(0, 8), place, 1), HICAIN_ACCESS_REMOTE_ATOMIC},
            {compare_swap(ma.sge(0, 8), place, 1, 2), HICAIN_ACCESS_REMOTE_ATOMIC},
            {atomic_write(place, 1), kWrite},
            {flush(place, 8), HICAIN_ACCESS_FLUSH_GLOBAL}};
  }
};

TEST_F(Protection, RemoteKeysAndBounds) {
  const Region foreign = b.make_region(64, kFullAccess, kOtherPd);
  const Region gone = b.make_region(64);
  b.must(HICAIN_CMD_DESTROY_KEY, gone.key);
  for (const Remote place : {Remote{mb.iova, mb.key + 1}, Remote{mb.iova, 0}, Remote{mb.iova, UINT32_MAX},
                             Remote{mb.iova - 8, mb.key}, Remote{UINT64_MAX - 7, mb.key}, mb.at(kSize),
                             foreign.at(0), gone.at(0)}) {
    for (const auto& [work, right] : operations_on(place)) expect_failure(work, HICAIN_WC_REM_ACCESS_ERR);
  }
  EXPECT_EQ(a.counter(HICAIN_COUNTER_req_remote_access_errors), 48);
  EXPECT_EQ(b.counter(HICAIN_COUNTER_resp_remote_access_errors), 48);
  expect_failure(write({ma.sge(0, 5000)}, mb.at(kSize - 4999)), HICAIN_WC_REM_ACCESS_ERR);
  expect_denied(mb.at(kSize - 4999), 5000);
  expect_readable(mb.at(kSize - 5000), mb.read(kSize - 5000, 5000));
}

TEST_F(Protection, BothTheRegionAndTheQueuePairMustGiveTheRight) {
  const auto operations = operations_on(mb.at(0));
  for (size_t i = 0; i < operations.size(); ++i) {
    const auto& [work, right] = operations[i];
    const Region without = b.make_region(64, kFullAccess & ~right);
    expect_failure(operations_on(without.at(0))[i].first, HICAIN_WC_REM_ACCESS_ERR);
    reconnect({.access = kRemoteAccess & ~right});
    expect_failure(work, HICAIN_WC_REM_INV_REQ_ERR);
  }
}

TEST_F(Protection, RequestsThatTheResponderCannotServe) {
  expect_failure(fetch_add(ma.sge(0, 8), mb.at(4), 1), HICAIN_WC_REM_INV_REQ_ERR);
  expect_failure(atomic_write(mb.at(1), 1), HICAIN_WC_REM_INV_REQ_ERR);
  expect_failure(flush(mb.at(0), 8, HICAIN_FLUSH_PERSISTENT), HICAIN_WC_REM_ACCESS_ERR);
  reconnect({.rd_atomic = 0});
  expect_failure(read({ma.sge(0, 8)}, mb.at(0)), HICAIN_WC_REM_INV_REQ_ERR);
}

TEST_F(Protection, LocalKeysAndLengths) {
  const Region foreign = a.make_region(64, kFullAccess, kOtherPd);
  const Region constant = a.make_region(64, 0);
  for (const hicain_sge sge : {hicain_sge{ma.iova, 8, ma.key + 1}, ma.sge(kSize - 7, 8), foreign.sge(0, 8)}) {
    expect_failure(send({sge}), HICAIN_WC_LOC_PROT_ERR);
    expect_failure(write({ma.sge(0, 8), sge}, mb.at(0)), HICAIN_WC_LOC_PROT_ERR);
    expect_failure(read({sge}, mb.at(0)), HICAIN_WC_LOC_PROT_ERR);
  }
  expect_failure(read({constant.sge(0, 8)}, mb.at(0)), HICAIN_WC_LOC_PROT_ERR);
  expect_failure(fetch_add(constant.sge(0, 8), mb.at(0), 1), HICAIN_WC_LOC_PROT_ERR);
  expect_failure(fetch_add(ma.sge(0, 4), mb.at(0), 1), HICAIN_WC_LOC_LEN_ERR);
  expect_failure(send({ma.sge(0, HICAIN_MAX_MESSAGE), ma.sge(0, 1)}), HICAIN_WC_LOC_LEN_ERR);
  expect_failure(read({}, mb.at(0)).with_inline(Bytes(8)), HICAIN_WC_LOC_QP_OP_ERR);
  expect_failure(Work(static_cast<hicain_wr_opcode>(13)), HICAIN_WC_LOC_QP_OP_ERR);
  qa.send_cq->expect({{qa.post(write({constant.sge(0, 8)}, mb.at(0))), HICAIN_WC_RDMA_WRITE, 8}});
}

TEST_F(Protection, RequestsBeforeAFailureCompleteFirst) {
  for (const bool local : {true, false}) {
    const Work bad = local ? send({{0, 1, 0}}).unsignaled() : write({ma.sge(0, 1)}, {}).unsignaled();
    qa.send_cq->expect({{qa.post(read({ma.sge(0, kSize)}, mb.at(0))), HICAIN_WC_RDMA_READ, kSize},
                        {qa.post(write({}, {})), HICAIN_WC_RDMA_WRITE},
                        failed(qa.post(bad), local ? HICAIN_WC_LOC_PROT_ERR : HICAIN_WC_REM_ACCESS_ERR),
                        flushed(qa.post(send().unsignaled()))});
    reconnect();
  }
}

TEST_F(Protection, AReceiveThatCannotTakeTheMessageFailsBothEnds) {
  const Region constant = b.make_region(kPageSize, 0);
  const Bytes beyond = mb.read(1999, 100);
  for (const auto& [sge, here, there] :
       {std::tuple(mb.sge(0, 1999), HICAIN_WC_REM_INV_REQ_ERR, HICAIN_WC_LOC_LEN_ERR),
        std::tuple(constant.sge(0, 2000), HICAIN_WC_REM_OP_ERR, HICAIN_WC_LOC_PROT_ERR),
        std::tuple(mb.sge(kSize - 1999, 2000), HICAIN_WC_REM_OP_ERR, HICAIN_WC_LOC_PROT_ERR)}) {
    const std::vector<Done> receives{failed(qb.post_recv({sge}), there), flushed(qb.post_recv())};
    qa.send_cq->expect({failed(qa.post(send({ma.sge(0, 2000)})), here)});
    qb.recv_cq->expect(receives);
    b.expect_events({});
    reconnect();
  }
  EXPECT_TRUE(mb.read(1999, 100) == beyond);
}

TEST_F(Protection, AKeyThatIsWithdrawnInMidTransferEndsIt) {
  const Region large = a.make_region(16 * kSize);
  for (const bool reading : {true, false}) {
    const Region target = b.make_region(large.size());
    const Sges sges{large.sge(0, large.size())};
    const auto id = qa.post(reading ? read(sges, target.at(0)) : write(sges, target.at(0)));
    fabric.step();
    b.must(HICAIN_CMD_DESTROY_KEY, target.key);
    const Bytes before = target.all();
    qa.send_cq->expect({failed(id, HICAIN_WC_REM_ACCESS_ERR)});
    EXPECT_TRUE(target.all() == before);
    reconnect();
  }
}

TEST_F(Protection, ARegionCanBeChanged) {
  const Area other(b.memory, 100);
  other.write(0, pattern(100));
  b.must(HICAIN_CMD_CHANGE_KEY, mb.key, {.key = {.pd = kPd}});
  expect_denied(mb.at(0));
  b.must(HICAIN_CMD_CHANGE_KEY, mb.key, {.key = {.pd = kOtherPd, .access = kRead}});
  expect_denied(mb.at(0));
  b.must(HICAIN_CMD_CHANGE_KEY, mb.key, {.key = {b.describe(other), 5000, HICAIN_KEY_REGION, kPd, kRead}});
  expect_denied(mb.at(0));
  EXPECT_EQ(b.run(HICAIN_CMD_CHANGE_KEY, mb.key, {.key = {.pd = kPd, .access = kWrite}}), HICAIN_INVALID);
  expect_readable({5000, mb.key}, other.all());
}

TEST_F(Protection, ZeroBasedAndPhysicalRegions) {
  const Region zero = b.make_region(100, kRead | HICAIN_ACCESS_ZERO_BASED);
  expect_readable({10, zero.key}, zero.read(10, 90));
  const uint32_t physical = b.make_key(HICAIN_KEY_PHYSICAL, kRead);
  expect_readable({mb.bus_address(7), physical}, mb.read(7, 3000));
  const Work outside_memory = read({ma.sge(0, 1)}, {kPageSize, physical});
  qa.send_cq->expect({failed(qa.post(outside_memory), HICAIN_WC_REM_ACCESS_ERR)});
}

TEST_F(Protection, AWindowOfType1) {
  const Region closed = b.make_region(kPageSize, HICAIN_ACCESS_LOCAL_WRITE | HICAIN_ACCESS_MW_BIND);
  const uint32_t key = b.make_key(HICAIN_KEY_WINDOW_1);
  const uint64_t start = closed.iova + 100;
  expect_denied({start, key});
  on_b(bind(key + 1, closed.sge(100, 50), kRead), HICAIN_WC_BIND_MW);
  expect_readable({start, key + 1}, closed.read(100, 50));
  expect_denied({start, key});
  expect_denied({start - 1, key + 1});
  expect_denied({start, key + 1}, 51);
  expect_failure(write({ma.sge(0, 1)}, {start, key + 1}), HICAIN_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b.run(HICAIN_CMD_DESTROY_KEY, closed.key), HICAIN_BUSY);
  refused_on_b(invalidate(key + 1));

  on_b(bind(key + 2, closed.sge(200, 8), kWrite), HICAIN_WC_BIND_MW);
  qa.send_cq->expect({{qa.post(write({ma.sge(500, 8)}, {start + 100, key + 2})), HICAIN_WC_RDMA_WRITE, 8}});
  EXPECT_TRUE(closed.read(200, 8) == ma.read(500, 8));
  on_b(bind(key + 3, {}, kRead), HICAIN_WC_BIND_MW);
  expect_denied({start + 100, key + 3});
  EXPECT_EQ(b.run(HICAIN_CMD_DESTROY_KEY, closed.key), HICAIN_OK);
}

TEST_F(Protection, AWindowOfType2BelongsToOneQueuePairUntilItIsInvalidated) {
  const uint32_t key = b.make_key(HICAIN_KEY_WINDOW_2);
  on_b(bind(key, mb.sge(100, 50), kRead | HICAIN_ACCESS_ZERO_BASED), HICAIN_WC_BIND_MW);
  expect_readable({0, key}, mb.read(100, 50));
  const Qp& stranger = a.make_qp();
  connect(stranger, b.make_qp());
  stranger.send_cq->expect({failed(stranger.post(read({ma.sge(0, 1)}, {0, key})), HICAIN_WC_REM_ACCESS_ERR)});
  b.take_events();
  qb.send_cq->expect({failed(qb.post(send({{0, 1, key}})), HICAIN_WC_LOC_PROT_ERR)});
  reconnect();
  refused_on_b(bind(key + 1, mb.sge(0, 8), kRead));
  refused_on_b(invalidate(key + 1));
  on_b(invalidate(key), HICAIN_WC_LOCAL_INV);
  expect_denied({0, key});

  for (const size_t length : {0, 3000}) {
    on_b(bind(key + 1, mb.sge(0, 8), kRead), HICAIN_WC_BIND_MW);
    const auto recv = qb.post_recv({mb.sge(0, length)});
    qa.send_cq->expect({{qa.post(send({ma.sge(0, length)}).invalidating(key + 1)), HICAIN_WC_SEND, length}});
    const hicain_cqe cqe = qb.recv_cq->expect({{recv, HICAIN_WC_RECV, length}});
    EXPECT_TRUE(cqe.flags == HICAIN_WC_WITH_INVALIDATE && cqe.invalidated_key == key + 1);
    expect_denied({mb.iova, key + 1});
  }
}

TEST_F(Protection, BindsThatBreakARule) {
  for (const hicain_key_kind kind : {HICAIN_KEY_WINDOW_1, HICAIN_KEY_WINDOW_2}) {
    const uint32_t key = b.make_key(kind);
    refused_on_b(bind(key, mb.sge(1, kSize), kRead));
    refused_on_b(bind(key, b.make_region(8, kFullAccess & ~HICAIN_ACCESS_MW_BIND).sge(0, 8), kRead));
    refused_on_b(bind(key, b.make_region(8, HICAIN_ACCESS_MW_BIND).sge(0, 8), kWrite));
    refused_on_b(bind(key, b.make_region(8, kFullAccess, kOtherPd).sge(0, 8), kRead));
    refused_on_b(bind(b.make_key(kind, 0, kOtherPd), mb.sge(0, 8), kRead));
  }
  refused_on_b(bind(mb.key, mb.sge(0, 8), kRead));
  refused_on_b(bind(b.make_key(HICAIN_KEY_WINDOW_1), mb.sge(0, 8), HICAIN_ACCESS_ZERO_BASED));
}

TEST_F(Protection, AnOrdinaryRegionCannotBeInvalidated) {
  refused_on_b(invalidate(mb.key));
  const auto recv = qb.post_recv();
  qa.send_cq->expect({failed(qa.post(send().invalidating(mb.key)), HICAIN_WC_REM_INV_REQ_ERR)});
  qb.recv_cq->expect({failed(recv, HICAIN_WC_REM_INV_REQ_ERR)});
  reconnect();
  expect_readable(mb.at(0), mb.read(0, 8));
}

TEST_F(Protection, FastRegistration) {
  const uint32_t key = b.make_key(HICAIN_KEY_FAST_REG);
  const Qp& kernel = b.make_qp({.flags = HICAIN_QP_PRIVILEGED});
  const Qp& peer = a.make_qp();
  connect(kernel, peer);
  const auto registration = [&](uint32_t tag) { return fast_register(key + tag, b.describe(mb), 77, kRead); };
  refused_on_b(registration(1));
  expect_denied({77, key});

  // A request may use a key that the one before it registers, and the one after it invalidates.
  kernel.send_cq->expect({{kernel.post(registration(1)), HICAIN_WC_REG_MR},
                          {kernel.post(write({{77, kSize, key + 1}}, ma.at(0))), HICAIN_WC_RDMA_WRITE, kSize},
                          {kernel.post(invalidate(key + 1)), HICAIN_WC_LOCAL_INV},
                          {kernel.post(registration(2)), HICAIN_WC_REG_MR}});
  EXPECT_TRUE(ma.all() == mb.all());
  expect_denied({77, key + 1});
  expect_readable({78, key + 2}, mb.read(1, 9000));

  const auto recv = kernel.post_recv();
  peer.post(send().invalidating(key + 2));
  EXPECT_EQ(kernel.recv_cq->expect({{recv, HICAIN_WC_RECV}}).invalidated_key, key + 2);
  expect_denied({77, key + 2});
  kernel.send_cq->expect({{kernel.post(registration(3)), HICAIN_WC_REG_MR},
                          failed(kernel.post(registration(4)), HICAIN_WC_MW_BIND_ERR)});
}

}  // namespace
}  // namespace hicain::test
