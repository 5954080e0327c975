/* Builds work requests in place: the extended interface, ibv_wr_*(). No system calls.
 *
 * The device sees nothing of a batch until it is complete. Its first error makes the rest of it do nothing.
 */
#include "wqe.h"

#define ex_to_qp(ibv_qp_ex) container_of(ibv_qp_ex, struct hicain_qp, verbs.qp_ex)

int hicain_check_send_ops(enum ibv_qp_type type, uint64_t send_ops) {
  /* Up to TSO, each flag is the bit of its opcode. */
  uint64_t opcodes = hicain_transport_opcodes(type);
  uint64_t supported = opcodes & (IBV_QP_EX_WITH_TSO - 1);

  if (hicain_has_opcode(opcodes, HICAIN_WR_FLUSH)) supported |= IBV_QP_EX_WITH_FLUSH;
  if (hicain_has_opcode(opcodes, HICAIN_WR_ATOMIC_WRITE)) supported |= IBV_QP_EX_WITH_ATOMIC_WRITE;
  return check_comp_mask(send_ops, supported) ? 0 : EOPNOTSUPP;
}

static void wr_start(struct ibv_qp_ex* ibv_qp) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);

  hicain_lock(&qp->sq.lock);
  qp->batch_start = qp->sq.queue.index;
  qp->batch_error = qp->opcodes ? 0 : EINVAL;
  qp->current = NULL;
}

static void wr_abort(struct ibv_qp_ex* ibv_qp) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);

  qp->sq.queue.index = qp->batch_start;
  hicain_unlock(&qp->sq.lock);
}

static int wr_complete(struct ibv_qp_ex* ibv_qp) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);
  int error = qp->batch_error;

  if (error) {
    wr_abort(ibv_qp);
  } else {
    hicain_submit_and_unlock(qp, &qp->sq);
  }
  return error;
}

HICAIN_INLINE void note(struct hicain_qp* qp, int error) {
  if (!error) return;
  qp->batch_error = error;
  qp->current = NULL;
}

/* Returns NULL once the batch has failed. */
HICAIN_INLINE struct hicain_send_wqe* begin(struct ibv_qp_ex* ibv_qp, enum hicain_wr_opcode opcode) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);

  if (qp->batch_error) return NULL;
  note(qp, hicain_start_send(qp, ibv_qp->wr_id, opcode, ibv_qp->wr_flags, &qp->current));
  qp->sq.queue.index++;
  return qp->current;
}

HICAIN_INLINE struct hicain_send_wqe* begin_remote(struct ibv_qp_ex* qp, enum hicain_wr_opcode opcode,
                                                   uint32_t rkey, uint64_t remote_addr) {
  struct hicain_send_wqe* wqe = begin(qp, opcode);
  if (wqe) hicain_set_remote(wqe, rkey, remote_addr);
  return wqe;
}

static void wr_send(struct ibv_qp_ex* qp) {
  begin(qp, HICAIN_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex* qp, __be32 imm) {
  struct hicain_send_wqe* wqe = begin(qp, HICAIN_WR_SEND_WITH_IMM);
  if (wqe) wqe->imm = imm;
}

static void wr_send_inv(struct ibv_qp_ex* qp, uint32_t rkey) {
  struct hicain_send_wqe* wqe = begin(qp, HICAIN_WR_SEND_WITH_INV);
  if (wqe) wqe->key = rkey;
}

static void wr_local_inv(struct ibv_qp_ex* qp, uint32_t rkey) {
  struct hicain_send_wqe* wqe = begin(qp, HICAIN_WR_LOCAL_INV);
  if (wqe) wqe->key = rkey;
}

static void wr_rdma_write(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr) {
  begin_remote(qp, HICAIN_WR_RDMA_WRITE, rkey, remote_addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, __be32 imm) {
  struct hicain_send_wqe* wqe = begin_remote(qp, HICAIN_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr);
  if (wqe) wqe->imm = imm;
}

static void wr_rdma_read(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr) {
  begin_remote(qp, HICAIN_WR_RDMA_READ, rkey, remote_addr);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, uint64_t compare,
                              uint64_t swap) {
  struct hicain_send_wqe* wqe = begin_remote(qp, HICAIN_WR_COMPARE_SWAP, rkey, remote_addr);
  if (!wqe) return;
  wqe->rdma.compare_add = compare;
  wqe->rdma.swap = swap;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, uint64_t add) {
  struct hicain_send_wqe* wqe = begin_remote(qp, HICAIN_WR_FETCH_ADD, rkey, remote_addr);
  if (wqe) wqe->rdma.compare_add = add;
}

static void wr_atomic_write(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, const void* value) {
  struct hicain_send_wqe* wqe = begin_remote(qp, HICAIN_WR_ATOMIC_WRITE, rkey, remote_addr);
  if (wqe) memcpy(&wqe->rdma.compare_add, value, sizeof(wqe->rdma.compare_add));
}

static void wr_flush(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t remote_addr, size_t length, uint8_t type,
                     uint8_t level) {
  struct hicain_send_wqe* wqe = begin_remote(qp, HICAIN_WR_FLUSH, rkey, remote_addr);
  if (!wqe) return;
  wqe->rdma.flush_length = length;
  wqe->rdma.flush_type = type;
  wqe->rdma.flush_level = level;
  if (length > UINT32_MAX) note(ex_to_qp(qp), EINVAL);
}

static void wr_bind_mw(struct ibv_qp_ex* qp, struct ibv_mw* mw, uint32_t rkey,
                       const struct ibv_mw_bind_info* info) {
  struct hicain_send_wqe* wqe = begin(qp, HICAIN_WR_BIND_MW);
  if (wqe) note(ex_to_qp(qp), mw->type == IBV_MW_TYPE_2 ? hicain_set_binding(wqe, mw, rkey, info) : EINVAL);
}

static void wr_set_ud_addr(struct ibv_qp_ex* ibv_qp, struct ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);
  if (qp->current) note(qp, hicain_set_destination(qp->current, ah, qpn, qkey));
}

static void wr_set_xrc_srqn(struct ibv_qp_ex* ibv_qp, uint32_t srqn) {
  struct hicain_qp* qp = ex_to_qp(ibv_qp);
  if (qp->current) qp->current->remote_srqn = srqn;
}

HICAIN_INLINE void set_sges(struct hicain_qp* qp, const struct ibv_sge* sges, size_t count) {
  if (!qp->current) return;
  note(qp, count > HICAIN_MAX_SGE
               ? EINVAL
               : hicain_wqe_set_data(qp->current, qp->sq.queue.stride, qp->max_send_sge, 0, sges, count));
}

static void wr_set_sge(struct ibv_qp_ex* qp, uint32_t lkey, uint64_t addr, uint32_t length) {
  const struct ibv_sge sge = {.addr = addr, .length = length, .lkey = lkey};
  set_sges(ex_to_qp(qp), &sge, 1);
}

static void wr_set_sge_list(struct ibv_qp_ex* qp, size_t count, const struct ibv_sge* sges) {
  set_sges(ex_to_qp(qp), sges, count);
}

HICAIN_INLINE void add_inline(struct hicain_qp* qp, const void* data, size_t length) {
  if (!qp->current) return;
  note(qp, hicain_has_opcode(HICAIN_INLINE_OPCODES, qp->current->opcode)
               ? hicain_wqe_add_inline(qp->current, qp->sq.queue.stride, data, length)
               : EINVAL);
}

static void wr_set_inline_data(struct ibv_qp_ex* qp, void* data, size_t length) {
  add_inline(ex_to_qp(qp), data, length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex* qp, size_t count, const struct ibv_data_buf* buffers) {
  for (size_t i = 0; i < count; i++) add_inline(ex_to_qp(qp), buffers[i].addr, buffers[i].length);
}

void hicain_set_builders(struct ibv_qp_ex* qp) {
  qp->wr_start = wr_start;
  qp->wr_complete = wr_complete;
  qp->wr_abort = wr_abort;
  qp->wr_send = wr_send;
  qp->wr_send_imm = wr_send_imm;
  qp->wr_send_inv = wr_send_inv;
  qp->wr_local_inv = wr_local_inv;
  qp->wr_rdma_write = wr_rdma_write;
  qp->wr_rdma_write_imm = wr_rdma_write_imm;
  qp->wr_rdma_read = wr_rdma_read;
  qp->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
  qp->wr_atomic_fetch_add = wr_atomic_fetch_add;
  qp->wr_atomic_write = wr_atomic_write;
  qp->wr_flush = wr_flush;
  qp->wr_bind_mw = wr_bind_mw;
  qp->wr_set_ud_addr = wr_set_ud_addr;
  qp->wr_set_xrc_srqn = wr_set_xrc_srqn;
  qp->wr_set_sge = wr_set_sge;
  qp->wr_set_sge_list = wr_set_sge_list;
  qp->wr_set_inline_data = wr_set_inline_data;
  qp->wr_set_inline_data_list = wr_set_inline_data_list;
}
