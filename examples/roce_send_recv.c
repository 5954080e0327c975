/* Sends one message each way over a reliable RoCEv2 connection, with nothing but libibverbs.
 *
 *   server:  ./roce_send_recv
 *   client:  ./roce_send_recv SERVER_ADDRESS
 *
 * The two sides first meet over TCP, to tell each other where their queue pairs are.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { TCP_PORT = 18515, MESSAGE_SIZE = 64, PATIENCE_SECONDS = 10 };

static const char client_message[MESSAGE_SIZE] = "Hello from the client";
static const char server_message[MESSAGE_SIZE] = "Hello from the server";

/* What the peer must know to reach a queue pair. The numbers are in network byte order. */
struct endpoint {
  union ibv_gid gid;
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

/* Verbs that make something return NULL and set errno. The others return the error. */
static void* made(void* object, const char* verb) {
  if (!object) err(EXIT_FAILURE, "%s", verb);
  return object;
}

static void check(int error, const char* verb) {
  if (error) errx(EXIT_FAILURE, "%s: %s", verb, strerror(error));
}

static int wait_for_client(void) {
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(TCP_PORT)};
  const int yes = 1;
  int listener = socket(AF_INET, SOCK_STREAM, 0);

  if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) ||
      bind(listener, (const struct sockaddr*)&address, sizeof(address)) || listen(listener, 1))
    err(EXIT_FAILURE, "cannot listen on TCP port %d", TCP_PORT);
  printf("Waiting for a client on TCP port %d\n", TCP_PORT);
  fflush(stdout);
  int peer = accept(listener, NULL, NULL);
  if (peer < 0) err(EXIT_FAILURE, "accept");
  close(listener);
  return peer;
}

static int call_server(const char* name) {
  const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  struct addrinfo* server;
  int error = getaddrinfo(name, NULL, &hints, &server);
  if (error) errx(EXIT_FAILURE, "%s: %s", name, gai_strerror(error));

  ((struct sockaddr_in*)server->ai_addr)->sin_port = htons(TCP_PORT);
  int peer = socket(AF_INET, SOCK_STREAM, 0);
  if (peer < 0 || connect(peer, server->ai_addr, server->ai_addrlen))
    err(EXIT_FAILURE, "cannot reach %s (start the server there first)", name);
  freeaddrinfo(server);
  return peer;
}

static void exchange(int peer, const void* ours, void* theirs, ssize_t size) {
  if (send(peer, ours, size, MSG_NOSIGNAL) != size || recv(peer, theirs, size, MSG_WAITALL) != size)
    errx(EXIT_FAILURE, "the peer hung up");
}

/* Returns once the peer has come as far. */
static void meet(int peer) {
  char theirs;
  exchange(peer, "", &theirs, 1);
}

static bool find_gid(struct ibv_context* context, const union ibv_gid* wanted, struct ibv_gid_entry* found) {
  struct ibv_gid_entry table[256];
  ssize_t count = ibv_query_gid_table(context, table, sizeof(table) / sizeof(table[0]), 0);

  for (ssize_t i = 0; i < count; i++) {
    if (table[i].gid_type == IBV_GID_TYPE_ROCE_V2 && !memcmp(&table[i].gid, wanted, sizeof(*wanted))) {
      *found = table[i];
      return true;
    }
  }
  return false;
}

/* A RoCEv2 GID is an IP address. Open the device that has the one which our TCP connection uses. */
static void open_device(struct connection* c, int peer) {
  struct sockaddr_in local;
  socklen_t size = sizeof(local);
  union ibv_gid wanted = {.raw = {[10] = 0xff, [11] = 0xff}}; /* ::ffff:a.b.c.d */

  if (getsockname(peer, (struct sockaddr*)&local, &size)) err(EXIT_FAILURE, "getsockname");
  memcpy(&wanted.raw[12], &local.sin_addr, sizeof(local.sin_addr));

  struct ibv_device** devices = made(ibv_get_device_list(NULL), "ibv_get_device_list");
  for (struct ibv_device** device = devices; *device; device++) {
    c->context = made(ibv_open_device(*device), "ibv_open_device");
    if (find_gid(c->context, &wanted, &c->gid)) {
      printf("Using %s, port %u, GID %u\n", ibv_get_device_name(*device), c->gid.port_num, c->gid.gid_index);
      ibv_free_device_list(devices);
      return;
    }
    ibv_close_device(c->context);
  }
  errx(EXIT_FAILURE, "no RoCEv2 device has the address %s (see ibv_devinfo -v)", inet_ntoa(local.sin_addr));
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
static void connect_queue_pair(struct connection* c, int peer) {
  struct ibv_port_attr port;
  check(ibv_query_port(c->context, c->gid.port_num, &port), "ibv_query_port");

  const uint32_t psn = getpid() & 0xffffff;
  const struct endpoint ours = {c->gid.gid, htonl(c->qp->qp_num), htonl(psn), htonl(port.active_mtu)};
  struct endpoint theirs;
  exchange(peer, &ours, &theirs, sizeof(theirs));

  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_RTR,
      .path_mtu = ntohl(theirs.mtu) < port.active_mtu ? ntohl(theirs.mtu) : port.active_mtu,
      .dest_qp_num = ntohl(theirs.qpn),
      .rq_psn = ntohl(theirs.psn),
      .min_rnr_timer = 12,
      .ah_attr = {.is_global = 1,
                  .port_num = c->gid.port_num,
                  .grh = {.dgid = theirs.gid, .sgid_index = c->gid.gid_index, .hop_limit = 64}},
  };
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
  ibv_close_device(c->context);
}

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) errx(2, "usage: %s [SERVER_ADDRESS]", argv[0]);
  const bool is_server = argc == 1;
  const int peer = is_server ? wait_for_client() : call_server(argv[1]);
  struct connection c = {0};

  open_device(&c, peer);
  create_queue_pair(&c);
  post_receive(&c); /* a message must find a receive waiting for it */
  connect_queue_pair(&c, peer);
  meet(peer);

  post_send(&c, is_server ? server_message : client_message);
  wait_for_completion(&c); /* the send and the receive, in either order */
  wait_for_completion(&c);
  if (memcmp(c.buffers.received, is_server ? client_message : server_message, MESSAGE_SIZE) != 0)
    errx(EXIT_FAILURE, "the message arrived damaged");
  printf("Sent:     %s\nReceived: %s\n", c.buffers.sent, c.buffers.received);

  meet(peer); /* the peer may still need our acknowledgement */
  destroy(&c);
  close(peer);
  return EXIT_SUCCESS;
}
