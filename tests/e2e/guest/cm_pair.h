// One RC connection through rdma_cm, for test programs that run on any device and link layer.
#pragma once

#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cm_settings {
  const char* port;
  const char* server;  // NULL on the server itself.
  uint8_t ack_timeout;
  uint8_t retry_count;
  uint32_t depth;
};

// Each end offers the other one region.
struct cm_region {
  uint64_t address;
  uint64_t rkey;
};

struct cm_pair {
  struct rdma_cm_id* id;
  struct ibv_mr* mr;
  struct cm_region remote;
  struct cm_settings settings;
};

static inline void require(bool good, const char* what) {
  if (!good) err(1, "cannot %s", what);
}

// After this, receives may be posted. The server returns once a client has asked.
static inline struct cm_pair cm_open(struct cm_settings settings, void* memory, size_t size) {
  struct cm_pair pair = {.settings = settings};
  const struct rdma_addrinfo hints = {.ai_flags = settings.server ? 0 : RAI_PASSIVE,
                                      .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* address = NULL;
  require(rdma_getaddrinfo(settings.server, settings.port, &hints, &address) == 0, "use that address");
  require(rdma_create_ep(&pair.id, address, NULL, NULL) == 0, "reach that address");
  rdma_freeaddrinfo(address);
  if (!settings.server) {
    require(rdma_listen(pair.id, 1) == 0 && rdma_get_request(pair.id, &pair.id) == 0, "listen");
    memcpy(&pair.remote, pair.id->event->param.conn.private_data, sizeof pair.remote);
  }
  require(rdma_set_option(pair.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &settings.ack_timeout, 1) == 0,
          "set the timeout");
  struct ibv_qp_init_attr attributes = {.cap = {settings.depth, settings.depth, 1, 1, 0},
                                        .qp_type = IBV_QPT_RC};
  require(rdma_create_qp(pair.id, NULL, &attributes) == 0, "create a queue pair");
  pair.mr = ibv_reg_mr(
      pair.id->pd, memory, size,
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
  require(pair.mr, "register memory");
  return pair;
}

static inline void cm_connect(struct cm_pair* pair) {
  const struct cm_region own = {(uintptr_t)pair->mr->addr, pair->mr->rkey};
  struct rdma_conn_param terms = {.private_data = &own,
                                  .private_data_len = sizeof own,
                                  .responder_resources = 16,
                                  .initiator_depth = 16,
                                  .retry_count = pair->settings.retry_count,
                                  .rnr_retry_count = 7};
  if (pair->settings.server) {
    require(rdma_connect(pair->id, &terms) == 0, "connect");
    memcpy(&pair->remote, pair->id->event->param.conn.private_data, sizeof pair->remote);
  } else {
    require(rdma_accept(pair->id, &terms) == 0, "accept");
  }
}

static inline struct ibv_qp_attr cm_attributes(const struct cm_pair* pair) {
  struct ibv_qp_attr attributes;
  struct ibv_qp_init_attr initial;
  const int wanted = IBV_QP_PATH_MTU | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT;
  require((errno = ibv_query_qp(pair->id->qp, &attributes, wanted, &initial)) == 0, "query the queue pair");
  return attributes;
}

// The server stays for as long as the client may need a lost acknowledgement again.
static inline void cm_close(struct cm_pair* pair) {
  if (!pair->settings.server) {
    struct rdma_cm_event* disconnection = NULL;
    require(rdma_get_cm_event(pair->id->channel, &disconnection) == 0, "wait for the client");
    rdma_ack_cm_event(disconnection);
  }
  rdma_disconnect(pair->id);
}
