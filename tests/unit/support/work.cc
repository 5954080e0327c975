#include "support/work.h"

#include <utility>

namespace hicain::test {

Work::Work(hicain_wr_opcode opcode, Sges list, Remote remote) : sges(std::move(list)) {
  wqe.opcode = opcode;
  wqe.flags = HICAIN_SEND_SIGNALED;
  wqe.num_sge = sges.size();
  wqe.rdma = {.remote_addr = remote.addr, .rkey = remote.rkey};
}

Work& Work::with(hicain_send_flag flag) {
  wqe.flags |= flag;
  return *this;
}

Work& Work::unsignaled() {
  wqe.flags &= ~HICAIN_SEND_SIGNALED;
  return *this;
}

Work& Work::with_imm(uint32_t imm) {
  wqe.opcode = wqe.opcode == HICAIN_WR_SEND ? HICAIN_WR_SEND_WITH_IMM : HICAIN_WR_RDMA_WRITE_WITH_IMM;
  wqe.imm = imm;
  return *this;
}

Work& Work::invalidating(uint32_t key) {
  wqe.opcode = HICAIN_WR_SEND_WITH_INV;
  wqe.key = key;
  return *this;
}

Work& Work::with_inline(const Bytes& bytes) {
  inline_data = bytes;
  wqe.inline_length = bytes.size();
  return with(HICAIN_SEND_INLINE);
}

Work& Work::to_srq(uint32_t srqn) {
  wqe.remote_srqn = srqn;
  return *this;
}

Work& Work::to(uint32_t ah, uint32_t qpn, uint32_t qkey) {
  wqe.ud = {.ah = ah, .remote_qpn = qpn, .remote_qkey = qkey};
  return *this;
}

Work send(const Sges& from) {
  return {HICAIN_WR_SEND, from};
}

Work write(const Sges& from, Remote to) {
  return {HICAIN_WR_RDMA_WRITE, from, to};
}

Work read(const Sges& to, Remote from) {
  return {HICAIN_WR_RDMA_READ, to, from};
}

Work fetch_add(hicain_sge result, Remote word, uint64_t add) {
  Work work(HICAIN_WR_FETCH_ADD, {result}, word);
  work.wqe.rdma.compare_add = add;
  return work;
}

Work compare_swap(hicain_sge result, Remote word, uint64_t compare, uint64_t swap) {
  Work work(HICAIN_WR_COMPARE_SWAP, {result}, word);
  work.wqe.rdma.compare_add = compare;
  work.wqe.rdma.swap = swap;
  return work;
}

Work atomic_write(Remote word, uint64_t value) {
  Work work(HICAIN_WR_ATOMIC_WRITE, {}, word);
  work.wqe.rdma.compare_add = value;
  return work;
}

Work flush(Remote start, uint32_t length, uint8_t type, uint8_t level) {
  Work work(HICAIN_WR_FLUSH, {}, start);
  work.wqe.rdma.flush_length = length;
  work.wqe.rdma.flush_type = type;
  work.wqe.rdma.flush_level = level;
  return work;
}

Work bind(uint32_t key, hicain_sge range, uint32_t access) {
  Work work(HICAIN_WR_BIND_MW);
  work.wqe.key = key;
  work.wqe.bind = {.addr = range.addr, .length = range.length, .mr_lkey = range.lkey, .access = access};
  return work;
}

Work invalidate(uint32_t key) {
  Work work(HICAIN_WR_LOCAL_INV);
  work.wqe.key = key;
  return work;
}

Work fast_register(uint32_t key, hicain_buffer pages, uint64_t iova, uint32_t access) {
  Work work(HICAIN_WR_REG_MR);
  work.wqe.key = key;
  work.wqe.reg = {iova, pages.extents, pages.extent_count, access};
  return work;
}

}  // namespace hicain::test
