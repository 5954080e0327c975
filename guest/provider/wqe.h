/* The parts of a send queue entry that the classic and the extended interface fill alike. */
#pragma once

#include "provider.h"

static_assert(sizeof(struct ibv_sge) == sizeof(struct hicain_sge) &&
                  offsetof(struct ibv_sge, lkey) == offsetof(struct hicain_sge, lkey),
              "SGEs are copied whole");

/* Starts the next entry of the send queue. It counts once the queue's index has moved past it. */
HICAIN_INLINE int hicain_start_send(struct hicain_qp* qp, uint64_t wr_id, uint32_t opcode, uint32_t flags,
                                    struct hicain_send_wqe** wqe) {
  if (!hicain_has_opcode(qp->opcodes, opcode)) return EINVAL;
  if (!hicain_queue_room(&qp->sq.queue)) return ENOMEM;
  *wqe = hicain_queue_entry(&qp->sq.queue, qp->sq.queue.index);
  hicain_wqe_start(*wqe, wr_id, opcode, flags);
  return 0;
}

HICAIN_INLINE void hicain_set_remote(struct hicain_send_wqe* wqe, uint32_t rkey, uint64_t remote_addr) {
  wqe->rdma.rkey = rkey;
  wqe->rdma.remote_addr = remote_addr;
}

HICAIN_INLINE int hicain_set_destination(struct hicain_send_wqe* wqe, struct ibv_ah* ah, uint32_t qpn,
                                         uint32_t qkey) {
  if (!ah) return EINVAL;
  wqe->ud.ah = to_ah(ah)->number;
  wqe->ud.remote_qpn = qpn;
  wqe->ud.remote_qkey = qkey;
  return 0;
}

/* The caller chooses only the tag of the window's new key. */
static inline int hicain_set_binding(struct hicain_send_wqe* wqe, const struct ibv_mw* mw, uint32_t rkey,
                                     const struct ibv_mw_bind_info* info) {
  const uint32_t tag_mask = (1U << HICAIN_KEY_INDEX_SHIFT) - 1;

  if (!info->mr && info->length) return EINVAL;
  wqe->key = (mw->rkey & ~tag_mask) | (rkey & tag_mask);
  wqe->bind.addr = info->addr;
  wqe->bind.length = info->length;
  wqe->bind.mr_lkey = info->mr ? info->mr->lkey : 0;
  wqe->bind.access = info->mw_access_flags;
  return 0;
}

/* Hands a work queue's new entries to the device. The doorbell may take a while, so it follows the unlock. */
HICAIN_INLINE void hicain_submit_and_unlock(struct hicain_qp* qp, struct hicain_owned_queue* ring) {
  bool wants_doorbell = hicain_queue_submit(&ring->queue);

  hicain_unlock(&ring->lock);
  if (wants_doorbell) *qp->doorbell = qp->verbs.qp.qp_num;
}
