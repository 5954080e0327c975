/* Makes, changes and destroys queue pairs. */
#include "provider.h"

static int check_request(const struct ibv_qp_init_attr_ex* init) {
  if (!check_comp_mask(init->comp_mask, IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                            IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
    return EOPNOTSUPP;
  if (init->qp_type == IBV_QPT_XRC_RECV) return 0;
  if (!hicain_transport_opcodes(init->qp_type)) return EOPNOTSUPP;
  if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd || !init->send_cq ||
      (init->qp_type != IBV_QPT_XRC_SEND && !init->recv_cq))
    return EINVAL;
  return init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
             ? hicain_check_send_ops(init->qp_type, init->send_ops_flags)
             : 0;
}

static int alloc_queues(struct hicain_qp* qp, const struct ibv_qp_init_attr_ex* init) {
  const struct ibv_qp_cap* cap = &init->cap;

  if (init->qp_type == IBV_QPT_XRC_RECV) return 0;
  if (!hicain_send_sizes_fit(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data)) return EINVAL;
  int error = hicain_ring_alloc(&qp->sq, init->pd, HICAIN_RING_SQ,
                                hicain_send_shape(cap->max_send_wr, cap->max_send_sge, cap->max_inline_data));
  if (error || init->qp_type == IBV_QPT_XRC_SEND || init->srq) return error;
  if (!hicain_recv_sizes_fit(cap->max_recv_wr, cap->max_recv_sge)) return EINVAL;
  return hicain_ring_alloc(&qp->rq, init->pd, HICAIN_RING_RQ,
                           hicain_recv_shape(cap->max_recv_wr, cap->max_recv_sge));
}

static void free_qp(struct hicain_qp* qp) {
  hicain_ring_free(&qp->sq);
  hicain_ring_free(&qp->rq);
  free(qp);
}

static int create_in_kernel(struct hicain_context* context, struct hicain_qp* qp,
                            struct ibv_qp_init_attr_ex* init) {
  HICAIN_COMMAND(ibv_create_qp_ex, hicain_user_qp)
  command = {.driver = {(uintptr_t)qp->sq.queue.ring, (uintptr_t)qp->rq.queue.ring}};
  struct ib_uverbs_ex_create_qp_resp response = {};

  int error = ibv_cmd_create_qp_ex2(&context->verbs.context, &qp->verbs, init, &command.core, sizeof(command),
                                    &response, sizeof(response));
  if (!error) context->qps[qp->verbs.qp.qp_num] = qp;
  return error;
}

static struct ibv_qp* create_qp_ex(struct ibv_context* context, struct ibv_qp_init_attr_ex* init) {
  int error = check_request(init);
  if (error) return hicain_fail(NULL, error);
  struct hicain_qp* qp = calloc(1, sizeof(*qp));
  if (!qp) return NULL;

  error = alloc_queues(qp, init);
  if (!error) error = create_in_kernel(to_context(context), qp, init);
  if (error) {
    free_qp(qp);
    return hicain_fail(NULL, error);
  }
  qp->doorbell = hicain_doorbell(context, HICAIN_DB_QP);
  qp->max_send_sge = init->cap.max_send_sge;
  if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
    hicain_set_builders(&qp->verbs.qp_ex);
    qp->verbs.comp_mask |= VERBS_QP_EX;
  }
  return &qp->verbs.qp;
}

static struct ibv_qp* create_qp(struct ibv_pd* pd, struct ibv_qp_init_attr* init) {
  struct ibv_qp_init_attr_ex extended = {
      .qp_context = init->qp_context,
      .send_cq = init->send_cq,
      .recv_cq = init->recv_cq,
      .srq = init->srq,
      .cap = init->cap,
      .qp_type = init->qp_type,
      .sq_sig_all = init->sq_sig_all,
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = pd,
  };
  struct ibv_qp* qp = create_qp_ex(pd->context, &extended);

  init->cap = extended.cap;
  return qp;
}

static struct ibv_qp* open_qp(struct ibv_context* context, struct ibv_qp_open_attr* attr) {
  struct ibv_open_qp command;
  struct ib_uverbs_create_qp_resp response;
  struct hicain_qp* qp = calloc(1, sizeof(*qp));
  if (!qp) return NULL;

  int error = ibv_cmd_open_qp(context, &qp->verbs, sizeof(qp->verbs), attr, &command, sizeof(command),
                              &response, sizeof(response));
  return error ? hicain_fail(qp, error) : &qp->verbs.qp;
}

static void rewind_queue(struct hicain_owned_queue* ring) {
  hicain_lock(&ring->lock);
  hicain_queue_rewind(&ring->queue);
  hicain_unlock(&ring->lock);
}

/* Forgets the work of a queue pair that the device has reset or destroyed. */
static void forget_work(struct ibv_qp* qp) {
  if (qp->qp_type == IBV_QPT_XRC_RECV) return;
  hicain_cq_forget(qp->send_cq, HICAIN_PURGE_QP, qp->qp_num);
  if (qp->qp_type != IBV_QPT_XRC_SEND && qp->recv_cq != qp->send_cq)
    hicain_cq_forget(qp->recv_cq, HICAIN_PURGE_QP, qp->qp_num);
  rewind_queue(&to_qp(qp)->sq);
  rewind_queue(&to_qp(qp)->rq);
}

static int modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask) {
  struct ibv_modify_qp command = {};
  int error = ibv_cmd_modify_qp(qp, attr, mask, &command, sizeof(command));

  if (error || !(mask & IBV_QP_STATE)) return error;
  to_qp(qp)->opcodes = attr->qp_state >= IBV_QPS_RTS ? hicain_transport_opcodes(qp->qp_type) : 0;
  if (attr->qp_state == IBV_QPS_RESET) forget_work(qp);
  return 0;
}

static int query_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int mask, struct ibv_qp_init_attr* init) {
  struct ibv_query_qp command;
  return ibv_cmd_query_qp(qp, attr, mask, init, &command, sizeof(command));
}

/* The kernel gives numbers out in a cycle, so this one has no new owner by the time that it is purged. */
static int destroy_qp(struct ibv_qp* qp) {
  int error = ibv_cmd_destroy_qp(qp);
  if (error) return error;

  forget_work(qp);
  free_qp(to_qp(qp));
  return 0;
}

const struct verbs_context_ops hicain_qp_ops = {
    .create_qp = create_qp,
    .create_qp_ex = create_qp_ex,
    .open_qp = open_qp,
    .modify_qp = modify_qp,
    .query_qp = query_qp,
    .destroy_qp = destroy_qp,
    .attach_mcast = ibv_cmd_attach_mcast,
    .detach_mcast = ibv_cmd_detach_mcast,
};
