/* Shared receive queues, plain and XRC. */
#include "provider.h"

static bool is_xrc(const struct hicain_srq* srq) {
  return srq->verbs.srq_type == IBV_SRQT_XRC;
}

static struct ibv_srq* create_srq_ex(struct ibv_context* context, struct ibv_srq_init_attr_ex* init) {
  const struct ibv_srq_attr* attr = &init->attr;

  if (init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && init->srq_type == IBV_SRQT_TM)
    return hicain_fail(NULL, EOPNOTSUPP);
  if (!(init->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !hicain_recv_sizes_fit(attr->max_wr, attr->max_sge))
    return hicain_fail(NULL, EINVAL);
  struct hicain_srq* srq = calloc(1, sizeof(*srq));
  if (!srq) return NULL;
  int error = hicain_ring_alloc(&srq->ring, init->pd, HICAIN_RING_SRQ,
                                hicain_recv_shape(attr->max_wr, attr->max_sge));
  if (error) return hicain_fail(srq, error);

  HICAIN_COMMAND(ibv_create_xsrq, hicain_user_ring) command = {.driver = {(uintptr_t)srq->ring.queue.ring}};
  struct ib_uverbs_create_srq_resp response = {};
  error = ibv_cmd_create_srq_ex(context, &srq->verbs, init, &command.core, sizeof(command), &response,
                                sizeof(response));
  if (error) {
    hicain_ring_free(&srq->ring);
    return hicain_fail(srq, error);
  }
  return &srq->verbs.srq;
}

static struct ibv_srq* create_srq(struct ibv_pd* pd, struct ibv_srq_init_attr* init) {
  struct ibv_srq_init_attr_ex extended = {
      .srq_context = init->srq_context,
      .attr = init->attr,
      .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
      .srq_type = IBV_SRQT_BASIC,
      .pd = pd,
  };
  struct ibv_srq* srq = create_srq_ex(pd->context, &extended);

  init->attr = extended.attr;
  return srq;
}

static int modify_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr, int mask) {
  struct hicain_owned_queue* ring = &to_srq(srq)->ring;
  struct hicain_owned_queue other = {};
  bool resizes = mask & IBV_SRQ_MAX_WR;

  if (resizes && attr->max_wr > HICAIN_MAX_WR) return EINVAL;
  int error = resizes ? hicain_ring_alloc_like(&other, ring, attr->max_wr) : 0;
  if (error) return error;

  HICAIN_COMMAND(ibv_modify_srq, hicain_user_ring) command = {.driver = {(uintptr_t)other.queue.ring}};
  hicain_lock(&ring->lock);
  error = ibv_cmd_modify_srq(srq, attr, mask, &command.core, sizeof(command));
  if (!error && resizes) {
    hicain_ring_exchange(ring, &other);
    attr->max_wr = ring->queue.mask + 1;
  }
  hicain_unlock(&ring->lock);
  hicain_ring_free(&other);
  return error;
}

static int query_srq(struct ibv_srq* srq, struct ibv_srq_attr* attr) {
  struct ibv_query_srq command;
  return ibv_cmd_query_srq(srq, attr, &command, sizeof(command));
}

static int get_srq_num(struct ibv_srq* srq, uint32_t* number) {
  if (!is_xrc(to_srq(srq))) return EOPNOTSUPP;
  *number = to_srq(srq)->verbs.srq_num;
  return 0;
}

static int destroy_srq(struct ibv_srq* ibv_srq) {
  struct hicain_srq* srq = to_srq(ibv_srq);
  int error = ibv_cmd_destroy_srq(ibv_srq);
  if (error) return error;

  /* A plain SRQ's completions went with its queue pairs. */
  if (is_xrc(srq)) hicain_cq_forget(srq->verbs.cq, HICAIN_PURGE_SRQ, srq->verbs.srq_num);
  hicain_ring_free(&srq->ring);
  free(srq);
  return 0;
}

const struct verbs_context_ops hicain_srq_ops = {
    .create_srq = create_srq,
    .create_srq_ex = create_srq_ex,
    .modify_srq = modify_srq,
    .query_srq = query_srq,
    .get_srq_num = get_srq_num,
    .destroy_srq = destroy_srq,
};
