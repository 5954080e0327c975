/* Posts lists of work requests: the classic interface. No system calls. */
#include "wqe.h"

HICAIN_INLINE int add_send(struct hicain_qp* qp, const struct ibv_send_wr* wr, enum ibv_mw_type window_type) {
  struct hicain_send_wqe* wqe;
  uint32_t num_sge = wr->num_sge;
  int error = hicain_start_send(qp, wr->wr_id, wr->opcode, wr->send_flags, &wqe);
  if (error) return error;

  wqe->imm = wr->imm_data; /* or the key to invalidate */
  if (qp->verbs.qp.qp_type == IBV_QPT_XRC_SEND) wqe->remote_srqn = wr->qp_type.xrc.remote_srqn;
  switch (wr->opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
      if (qp->verbs.qp.qp_type == IBV_QPT_UD)
        error = hicain_set_destination(wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
      break;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
    case IBV_WR_RDMA_READ: hicain_set_remote(wqe, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr); break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      hicain_set_remote(wqe, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr);
      wqe->rdma.compare_add = wr->wr.atomic.compare_add;
      wqe->rdma.swap = wr->wr.atomic.swap;
      break;
    case IBV_WR_BIND_MW:
      if (!wr->bind_mw.mw || wr->bind_mw.mw->type != window_type) return EINVAL;
      error = hicain_set_binding(wqe, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
      num_sge = 0;
      break;
    case IBV_WR_LOCAL_INV: num_sge = 0; break;
    default: return EINVAL; /* flush and atomic write have no fields in struct ibv_send_wr */
  }
  if (!error)
    error =
        hicain_wqe_set_data(wqe, qp->sq.queue.stride, qp->max_send_sge, wr->send_flags, wr->sg_list, num_sge);
  if (!error) qp->sq.queue.index++;
  return error;
}

HICAIN_INLINE int post_sends(struct hicain_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad_wr,
                             enum ibv_mw_type window_type) {
  int error = 0;

  if (!qp->opcodes) {
    *bad_wr = wr;
    return EINVAL;
  }
  hicain_lock(&qp->sq.lock);
  for (; wr; wr = wr->next) {
    error = add_send(qp, wr, window_type);
    if (error) {
      *bad_wr = wr;
      break;
    }
  }
  hicain_submit_and_unlock(qp, &qp->sq);
  return error;
}

static int post_send(struct ibv_qp* qp, struct ibv_send_wr* wr, struct ibv_send_wr** bad_wr) {
  return post_sends(to_qp(qp), wr, bad_wr, IBV_MW_TYPE_2);
}

static int bind_mw(struct ibv_qp* qp, struct ibv_mw* mw, struct ibv_mw_bind* bind) {
  struct ibv_send_wr wr = {
      .wr_id = bind->wr_id,
      .opcode = IBV_WR_BIND_MW,
      .send_flags = bind->send_flags,
      .bind_mw = {.mw = mw, .rkey = ibv_inc_rkey(mw->rkey), .bind_info = bind->bind_info},
  };
  struct ibv_send_wr* bad_wr;

  if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED) return EINVAL;
  int error = post_sends(to_qp(qp), &wr, &bad_wr, IBV_MW_TYPE_1);
  if (!error) mw->rkey = wr.bind_mw.rkey;
  return error;
}

HICAIN_INLINE int add_receives(struct hicain_queue* queue, struct ibv_recv_wr* wr,
                               struct ibv_recv_wr** bad_wr) {
  for (; wr; wr = wr->next) {
    int error = hicain_queue_add_recv(queue, wr->wr_id, wr->sg_list, wr->num_sge);
    if (error) {
      *bad_wr = wr;
      return error;
    }
  }
  return 0;
}

static int post_recv(struct ibv_qp* ibv_qp, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr) {
  struct hicain_qp* qp = to_qp(ibv_qp);

  if (!qp->rq.queue.ring || ibv_qp->state == IBV_QPS_RESET) {
    *bad_wr = wr;
    return EINVAL;
  }
  hicain_lock(&qp->rq.lock);
  int error = add_receives(&qp->rq.queue, wr, bad_wr);
  hicain_submit_and_unlock(qp, &qp->rq);
  return error;
}

static int post_srq_recv(struct ibv_srq* srq, struct ibv_recv_wr* wr, struct ibv_recv_wr** bad_wr) {
  struct hicain_owned_queue* ring = &to_srq(srq)->ring;

  hicain_lock(&ring->lock);
  ring->queue.done = hicain_queue_device_index(&ring->queue);
  int error = add_receives(&ring->queue, wr, bad_wr);
  hicain_queue_publish(&ring->queue);
  hicain_unlock(&ring->lock);
  return error;
}

const struct verbs_context_ops hicain_post_ops = {
    .post_send = post_send,
    .bind_mw = bind_mw,
    .post_recv = post_recv,
    .post_srq_recv = post_srq_recv,
};
