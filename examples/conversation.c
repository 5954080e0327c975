/* The verbs of the examples, which are the same on RoCEv2 and InfiniBand but for the peer's address. */
#include "conversation.h"

#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE_SIZE = 64 };

static const char client_message[MESSAGE_SIZE] = "Hello from the client";
static const char server_message[MESSAGE_SIZE] = "Hello from the server";

/* What the peer must know to reach a queue pair. The numbers are in network byte order. */
struct endpoint {
  union ibv_gid gid;
  uint32_t lid;
  uint32_t qpn;
  uint32_t psn;
  uint32_t mtu;
};

struct connection {
  struct ibv_context* context;
  struct ibv_gid_entry gid;
  struct ibv_pd* pd;
  struct ibv_mr* mr;
  struct ibv_cq* cq;
  struct ibv_qp* qp;
  struct {
    char sent[MESSAGE_SIZE];
    char received[MESSAGE_SIZE];
  } buffers;
};

void* made(void* object, const char* verb) {
  if (!object) err(EXIT_FAILURE, "%s", verb);
  return object;
}

void check(int error, const char* verb) {
  if (error) errx(EXIT_FAILURE, "%s: %s", verb, strerror(error));
}

/* Returns once the peer has come as far. */
static void meet(const struct conversation* conversation) {
  char theirs;
  conversation->exchange(conversation->channel, "", &theirs, 1);
}

static void create_queue_pair(struct connection* c) {
  c->pd = made(ibv_alloc_pd(c->context), "ibv_alloc_pd");
  c->mr = made(ibv_reg_mr(c->pd, &c->buffers, sizeof(c->buffers), IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
  c->cq = made(ibv_create_cq(c->context, 2, NULL, NULL, 0), "ibv_create_cq");

  struct ibv_qp_init_attr init = {
      .qp_type = IBV_QPT_RC,
      .send_cq = c->cq,
      .recv_cq = c->cq,
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
  };
  c->qp = made(ibv_create_qp(c->pd, &init), "ibv_create_qp");

  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = c->gid.port_num};
  check(ibv_modify_qp(c->qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS),
        "moving to INIT");
}

/* Takes the queue pair through ready-to-receive to ready-to-send. */
static void connect_queue_pair(struct connection* c, const struct conversation* conversation) {
  struct ibv_port_attr port;
  check(ibv_query_port(c->context, c->gid.port_num, &port), "ibv_query_port");

  const uint32_t psn = getpid() & 0xffffff;
  const struct endpoint ours = {c->gid.gid, htonl(port.lid), htonl(c->qp->qp_num), htonl(psn),
                                htonl(port.active_mtu)};
  struct endpoint theirs;
  conversation->exchange(conversation->channel, &ours, &theirs, sizeof(theirs));

  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_RTR,
      .path_mtu = ntohl(theirs.mtu) < port.active_mtu ? ntohl(theirs.mtu) : port.active_mtu,
      .dest_qp_num = ntohl(theirs.qpn),
      .rq_psn = ntohl(theirs.psn),
      .min_rnr_timer = 12,
      .ah_attr = {.dlid = ntohl(theirs.lid), .port_num = c->gid.port_num},
  };
  /* Within an InfiniBand subnet the LID is enough. Ethernet has no LIDs, and goes by the GID. */
  if (port.link_layer == IBV_LINK_LAYER_ETHERNET) {
    attr.ah_attr.is_global = 1;
    attr.ah_attr.grh =
        (struct ibv_global_route){.dgid = theirs.gid, .sgid_index = c->gid.gid_index, .hop_limit = 64};
  }
  check(ibv_modify_qp(c->qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "moving to RTR");

  attr = (struct ibv_qp_attr){
      .qp_state = IBV_QPS_RTS, .sq_psn = psn, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
  check(ibv_modify_qp(c->qp, &attr,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC),
        "moving to RTS");
}

static void post_receive(struct connection* c) {
  struct ibv_sge sge = {(uintptr_t)c->buffers.received, MESSAGE_SIZE, c->mr->lkey};
  struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* refused;

  check(ibv_post_recv(c->qp, &wr, &refused), "ibv_post_recv");
}

static void post_send(struct connection* c, const char* message) {
  struct ibv_sge sge = {(uintptr_t)c->buffers.sent, MESSAGE_SIZE, c->mr->lkey};
  struct ibv_send_wr wr = {
      .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1};
  struct ibv_send_wr* refused;

  memcpy(c->buffers.sent, message, MESSAGE_SIZE);
  check(ibv_post_send(c->qp, &wr, &refused), "ibv_post_send");
}

static void wait_for_completion(struct connection* c) {
  const time_t deadline = time(NULL) + PATIENCE_SECONDS;
  struct ibv_wc wc;
  int count;

  while ((count = ibv_poll_cq(c->cq, 1, &wc)) == 0)
    if (time(NULL) > deadline) errx(EXIT_FAILURE, "nothing completed in %d s", PATIENCE_SECONDS);
  if (count < 0) errx(EXIT_FAILURE, "ibv_poll_cq failed");
  if (wc.status != IBV_WC_SUCCESS) errx(EXIT_FAILURE, "a request failed: %s", ibv_wc_status_str(wc.status));
}

static void destroy(struct connection* c) {
  check(ibv_destroy_qp(c->qp), "ibv_destroy_qp");
  check(ibv_destroy_cq(c->cq), "ibv_destroy_cq");
  check(ibv_dereg_mr(c->mr), "ibv_dereg_mr");
  check(ibv_dealloc_pd(c->pd), "ibv_dealloc_pd");
}

void converse(const struct conversation* conversation) {
  const bool is_server = conversation->is_server;
  struct connection c = {.context = conversation->context, .gid = conversation->gid};

  create_queue_pair(&c);
  post_receive(&c); /* a message must find a receive waiting for it */
  connect_queue_pair(&c, conversation);
  meet(conversation);

  post_send(&c, is_server ? server_message : client_message);
  wait_for_completion(&c); /* the send and the receive, in either order */
  wait_for_completion(&c);
  if (memcmp(c.buffers.received, is_server ? client_message : server_message, MESSAGE_SIZE) != 0)
    errx(EXIT_FAILURE, "the message arrived damaged");
  printf("Sent:     %s\nReceived: %s\n", c.buffers.sent, c.buffers.received);

  meet(conversation); /* the peer may still need our acknowledgement */
  destroy(&c);
}
