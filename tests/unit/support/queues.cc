// The driver's use of rings and queue pairs.
#include <gtest/gtest.h>

#include <string>

#include "support/fabric.h"

namespace hicain::test {
namespace {

std::span<const uint8_t> bytes_in(const Sges& sges) {
  return {reinterpret_cast<const uint8_t*>(sges.data()), sges.size() * sizeof(hicain_sge)};
}

uint64_t post_receive(Node& node, const GuestRing& ring, const Sges& sges) {
  const hicain_recv_wqe wqe{.wr_id = ++node.last_wr_id, .num_sge = static_cast<uint32_t>(sges.size())};
  ring.produce(nic::bytes_of(wqe), bytes_in(sges));
  return wqe.wr_id;
}

std::string to_text(const Done& done) {
  using std::to_string;
  const std::string request = "request " + to_string(done.wr_id);
  if (done.status != HICAIN_WC_SUCCESS) return request + ": status " + to_string(done.status) + "\n";
  return request + ": opcode " + to_string(done.opcode) + ", " + to_string(done.byte_len) + " bytes\n";
}

}  // namespace

void GuestRing::arm(hicain_arm kind) const {
  const uint32_t count = (header().arm >> HICAIN_ARM_COUNT_SHIFT) + 1;
  put<uint32_t>(offsetof(hicain_ring, arm), count << HICAIN_ARM_COUNT_SHIFT | kind);
}

void GuestRing::produce(std::span<const uint8_t> entry, std::span<const uint8_t> tail) const {
  const uint32_t index = header().guest_index;
  write(slot(index), entry);
  write(slot(index) + entry.size(), tail);
  set_guest_index(index + 1);
}

hicain_cqe Cq::expect(const std::vector<Done>& expected, Where where) const {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "completions");
  node.fabric.settle();
  const auto cqes = poll();
  std::string got;
  std::string wanted;
  for (const hicain_cqe& cqe : cqes) got += to_text({cqe.wr_id, cqe.opcode, cqe.byte_len, cqe.status});
  for (const Done& done : expected) wanted += to_text(done);
  EXPECT_EQ(got, wanted);
  return cqes.empty() ? hicain_cqe{} : cqes.back();
}

uint64_t Srq::post(const Sges& sges) const {
  return post_receive(node, ring, sges);
}

uint64_t Qp::post(Work work) const {
  work.wqe.wr_id = ++node.last_wr_id;
  sq.produce(nic::bytes_of(work.wqe), work.sges.empty() ? work.inline_data : bytes_in(work.sges));
  node.ring_if_wanted(sq, pci::kQpDoorbell, number);
  return work.wqe.wr_id;
}

uint64_t Qp::post_recv(const Sges& sges) const {
  const uint64_t wr_id = post_receive(node, rq, sges);
  node.ring_if_wanted(rq, pci::kQpDoorbell, number);
  return wr_id;
}

hicain_status Qp::modify(const hicain_qp_attr& attr, uint32_t mask) const {
  return node.run(HICAIN_CMD_MODIFY_QP, number, {.qp_attr = {attr, mask}});
}

hicain_status Qp::move_to(hicain_qp_state next) const {
  return modify({.state = static_cast<uint8_t>(next)}, HICAIN_QP_STATE);
}

hicain_qp_attr Qp::query() const {
  return node.must(HICAIN_CMD_QUERY_QP, number).qp_attr.attr;
}

void Qp::connect(uint32_t peer_node, uint32_t peer_qpn, const Link& link) const {
  hicain_qp_attr attr{.path = link.path.value_or(address_of(peer_node, link.gid)),
                      .rq_psn = link.psn,
                      .sq_psn = link.psn,
                      .dest_qpn = peer_qpn,
                      .access = link.access,
                      .pkey_index = link.pkey_index,
                      .path_mtu = link.mtu_code,
                      .port = link.path ? link.path->port : uint8_t{1},
                      .timeout = link.timeout,
                      .retry_cnt = link.retry_cnt,
                      .rnr_retry = link.rnr_retry,
                      .min_rnr_timer = link.min_rnr_timer,
                      .max_rd_atomic = link.rd_atomic,
                      .max_dest_rd_atomic = link.rd_atomic};
  attr.path.traffic_class = link.traffic_class;
  constexpr std::array<uint32_t, 3> kMasks{HICAIN_QP_ACCESS_FLAGS | HICAIN_QP_PKEY_INDEX | HICAIN_QP_PORT,
                                           HICAIN_QP_AV | HICAIN_QP_PATH_MTU | HICAIN_QP_DEST_QPN |
                                               HICAIN_QP_RQ_PSN | HICAIN_QP_MIN_RNR_TIMER |
                                               HICAIN_QP_MAX_DEST_RD_ATOMIC,
                                           HICAIN_QP_SQ_PSN | HICAIN_QP_TIMEOUT | HICAIN_QP_RETRY_CNT |
                                               HICAIN_QP_RNR_RETRY | HICAIN_QP_MAX_QP_RD_ATOMIC};
  for (unsigned next = HICAIN_QPS_INIT; next <= link.state; ++next) {
    attr.state = next;
    node.must(HICAIN_CMD_MODIFY_QP, number,
              {.qp_attr = {attr, HICAIN_QP_STATE | kMasks.at(attr.state - HICAIN_QPS_INIT)}});
  }
}

void connect(const Qp& one, const Qp& other, const Link& link) {
  one.connect(other.node.number, other.number, link);
  other.connect(one.node.number, one.number, link);
}

}  // namespace hicain::test
