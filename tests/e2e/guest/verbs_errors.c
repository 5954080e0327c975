/* Cases in which a request is wrong, or a queue pair leaves the ready state. */
#include "verbs_case.h"

enum { LENGTH = 2 * MTU, WRONG_TAG = 1, WRONG_INDEX = 1 << 26, NO_EVENT = -1 };

/* The request fails, the one behind it is flushed, and no byte changes on either side. */
static void check_refused(const struct region* region, struct request request, enum ibv_wc_status status,
                          int server_event) {
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_client) {
    fill(region->bytes, LENGTH, 1);
    request.wr.send_flags = 0; /* an error is reported all the same */
    post(qp, request);
    post(qp, request_for(IBV_WR_RDMA_WRITE, region, 8, 8));
    EQUAL(COMPLETION(status).wr_id, request.wr.wr_id);
    EQUAL(COMPLETION(IBV_WC_WR_FLUSH_ERR).wr_id, 8);
    EQUAL(state_of(qp), IBV_QPS_ERR);
    CHECK(is_filled(region->bytes, LENGTH, 1));
  }
  meet();
  if (is_server) {
    if (server_event != NO_EVENT) CHECK(EVENT(server_event).element.qp == qp);
    EQUAL(state_of(qp), server_event == NO_EVENT ? IBV_QPS_RTS : IBV_QPS_ERR);
    CHECK(is_untouched(region->bytes, LENGTH));
  }
  NO_COMPLETION();
  OK(ibv_destroy_qp(qp));
}

static void check_remote_access_error(const struct region* region, size_t offset) {
  static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                               IBV_WR_ATOMIC_FETCH_AND_ADD};

  for (size_t i = 0; i < COUNT(opcodes); i++) {
    struct request request = request_for(opcodes[i], region, offset, 8);
    request.sge.addr = (uintptr_t)region->bytes;
    check_refused(region, request, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
  }
}

CASE(bad_remote_key) {
  struct region region = new_region(LENGTH, FULL_ACCESS);
  const uint32_t rkey = region.peer_rkey;

  region.peer_rkey = rkey ^ WRONG_TAG;
  check_remote_access_error(&region, 0);
  region.peer_rkey = rkey ^ WRONG_INDEX;
  check_remote_access_error(&region, 0);

  struct ibv_mr* other = MADE(ibv_reg_mr(MADE(ibv_alloc_pd(context)), region.bytes, LENGTH, FULL_ACCESS));
  region.peer_rkey = exchange(other->rkey);
  check_remote_access_error(&region, 0);

  other = MADE(ibv_reg_mr(pd, region.bytes, LENGTH, IBV_ACCESS_LOCAL_WRITE));
  region.peer_rkey = exchange(other->rkey);
  check_remote_access_error(&region, 0);

  other = MADE(ibv_reg_mr(pd, region.bytes, LENGTH, FULL_ACCESS));
  region.peer_rkey = exchange(other->rkey);
  OK(ibv_dereg_mr(other));
  check_remote_access_error(&region, 0);
}

CASE(bad_remote_address) {
  struct region region = new_region(LENGTH, FULL_ACCESS);

  check_remote_access_error(&region, LENGTH);
  check_remote_access_error(&region, -8);

  region.peer_addr++; /* only the last byte of the last packet lies outside */
  check_refused(&region, request_for(IBV_WR_RDMA_WRITE, &region, 0, LENGTH), IBV_WC_REM_ACCESS_ERR,
                IBV_EVENT_QP_ACCESS_ERR);
  check_refused(&region, request_for(IBV_WR_RDMA_READ, &region, 0, LENGTH), IBV_WC_REM_ACCESS_ERR,
                IBV_EVENT_QP_ACCESS_ERR);
}

CASE(misaligned_atomic) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);

  check_refused(&region, request_for(IBV_WR_ATOMIC_FETCH_AND_ADD, &region, 4, 8), IBV_WC_REM_INV_REQ_ERR,
                IBV_EVENT_QP_REQ_ERR);
}

CASE(bad_local_key_address_or_length) {
  static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct request request;

  for (size_t i = 0; i < COUNT(opcodes); i++) {
    request = request_for(opcodes[i], &region, 0, MTU);
    request.sge.lkey ^= WRONG_TAG;
    check_refused(&region, request, IBV_WC_LOC_PROT_ERR, NO_EVENT);
    request = request_for(opcodes[i], &region, 0, MTU);
    request.sge.addr += MTU + 1;
    check_refused(&region, request, IBV_WC_LOC_PROT_ERR, NO_EVENT);
    check_refused(&region, request_for(opcodes[i], &region, 0, (1 << 30) + 1), IBV_WC_LOC_LEN_ERR, NO_EVENT);
  }
  request = request_for(IBV_WR_RDMA_READ, &region, 0, MTU);
  request.sge.lkey = MADE(ibv_reg_mr(pd, region.bytes, LENGTH, 0))->lkey;
  check_refused(&region, request, IBV_WC_LOC_PROT_ERR, NO_EVENT);
}

static void check_bad_receive(int access, uint32_t room, enum ibv_wc_status receiver_status,
                              enum ibv_wc_status sender_status) {
  const struct region region = new_region(LENGTH, access);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_client) {
    fill(region.bytes, LENGTH, 1);
    post(qp, request_for(IBV_WR_SEND, &region, 0, MTU));
    COMPLETION(sender_status);
  } else {
    post_receive(qp, &region, 0, room);
    COMPLETION(receiver_status);
    CHECK(is_untouched(region.bytes, LENGTH));
  }
  EQUAL(state_of(qp), IBV_QPS_ERR);
}

CASE(bad_receive) {
  check_bad_receive(FULL_ACCESS, MTU - 1, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
  check_bad_receive(0, MTU, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
}

CASE(works_again_after_a_reset) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  for (int round = 0; round < 3; round++) {
    if (is_client) {
      struct request request = request_for(IBV_WR_SEND, &region, 0, MTU);
      request.sge.lkey ^= WRONG_TAG;
      post(qp, request);
      COMPLETION(IBV_WC_LOC_PROT_ERR);
    } else {
      post_receive(qp, &region, 1, 1); /* the reset must forget this one */
    }
    NO_COMPLETION();
    move_to(qp, IBV_QPS_RESET);
    connect_qp(qp, (struct tuning){0});
    check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
  }
}

CASE(error_state_flushes_every_request) {
  static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UC};
  const struct region region = new_region(LENGTH, FULL_ACCESS);

  for (size_t i = 0; i < COUNT(types); i++) {
    struct ibv_qp* qp = connected_qp(types[i]);

    check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
    post_receive(qp, &region, 0, 1);
    move_to(qp, IBV_QPS_ERR);
    EQUAL(COMPLETION(IBV_WC_WR_FLUSH_ERR).wr_id, 0);
    for (int id = 1; id <= 3 * QUEUE_DEPTH; id++) {
      struct request unsignalled = request_for(IBV_WR_SEND, &region, id, 1);
      unsignalled.wr.send_flags = 0;
      post(qp, unsignalled);
      EQUAL(COMPLETION(IBV_WC_WR_FLUSH_ERR).wr_id, id);
      post_receive(qp, &region, id, 1);
      EQUAL(COMPLETION(IBV_WC_WR_FLUSH_ERR).wr_id, id);
    }
    NO_COMPLETION();
  }
}

/* The SRQ's requests are not flushed, but serve the next queue pair. */
CASE(last_wqe_event) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);

  init.srq = new_srq();
  struct ibv_qp* failing = MADE(ibv_create_qp(pd, &init));
  struct ibv_qp* next = MADE(ibv_create_qp(pd, &init));
  connect_qp(failing, (struct tuning){0});
  check_transfer(failing, IBV_WR_SEND, &region, 0, LENGTH);
  post_receive(failing, &region, 7, MTU);
  move_to(failing, IBV_QPS_ERR);
  CHECK(EVENT(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == failing);
  NO_COMPLETION();
  connect_qp(next, (struct tuning){0});
  if (is_client) post(next, request_for(IBV_WR_SEND, &region, 7, 1));
  EQUAL(COMPLETION(IBV_WC_SUCCESS).wr_id, 7);
}

CASE(refusals_come_at_once) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);

  init.cap.max_inline_data = 1 << 20;
  CHECK(!ibv_create_qp(pd, &init));
  EQUAL(errno, EINVAL);

  init = usual_qp(IBV_QPT_RC);
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &init));
  struct ibv_recv_wr receive = {0};
  struct ibv_recv_wr* bad_receive = NULL;
  EQUAL(ibv_post_recv(qp, &receive, &bad_receive), EINVAL);
  CHECK(bad_receive == &receive);

  connect_qp(qp, (struct tuning){0});
  struct ibv_sge too_long = {(uintptr_t)region.bytes, init.cap.max_inline_data + 1, 0};
  struct ibv_send_wr second = {
      .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_INLINE, .sg_list = &too_long, .num_sge = 1};
  struct ibv_send_wr first = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED, .next = &second};
  struct ibv_send_wr* bad_send = NULL;
  EQUAL(ibv_post_send(qp, &first, &bad_send), EINVAL);
  CHECK(bad_send == &second);
  COMPLETION(IBV_WC_SUCCESS);
  check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
}

CASE(first_message_in_rtr_establishes) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &init));

  connect_qp(qp, (struct tuning){.stays_in_rtr = is_server});
  check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
  if (is_server) CHECK(EVENT(IBV_EVENT_COMM_EST).element.qp == qp);
}

CASE(drained_queue_holds_its_requests) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_server) {
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1};
    OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    CHECK(EVENT(IBV_EVENT_SQ_DRAINED).element.qp == qp);
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 7, 1));
  }
  check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
  if (is_server) {
    move_to(qp, IBV_QPS_RTS);
    EQUAL(COMPLETION(IBV_WC_SUCCESS).wr_id, 7);
  }
}

/* An unreliable queue pair goes on receiving after a send fails, and can be made to send again. */
CASE(send_queue_error_state) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_UC);

  if (is_server) {
    post(qp, request_for(IBV_WR_SEND, &region, LENGTH, 1));
    COMPLETION(IBV_WC_LOC_PROT_ERR);
    EQUAL(state_of(qp), IBV_QPS_SQE);
  }
  check_transfer(qp, IBV_WR_SEND, &region, 0, LENGTH);
  if (is_server) move_to(qp, IBV_QPS_RTS);
  if (is_client) post_receive(qp, &region, 0, 1);
  meet();
  if (is_server) post(qp, request_for(IBV_WR_SEND, &region, 0, 1));
  COMPLETION(IBV_WC_SUCCESS);
}

CASE(completion_queue_overruns) {
  const struct region region = new_region(LENGTH, FULL_ACCESS);

  cq = MADE(ibv_create_cq(context, 4, NULL, NULL, 0));
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  if (is_server) return;
  for (int id = 0; id <= cq->cqe; id++) post(qp, request_for(IBV_WR_RDMA_WRITE, &region, id, 1));
  CHECK(EVENT(IBV_EVENT_CQ_ERR).element.cq == cq);
  CHECK(EVENT(IBV_EVENT_QP_FATAL).element.qp == qp);
  EQUAL(state_of(qp), IBV_QPS_ERR);
}
