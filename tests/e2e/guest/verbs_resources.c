/* Cases about the adapter's limits, and about what happens to objects when their owner or device goes. */
#include <fcntl.h>
#include <unistd.h>

#include "verbs_case.h"

enum { MIB = 1 << 20 };

/* Piece i holds the pattern of seed i. The two sides lay their pieces out in opposite orders. */
static void check_scatter(struct ibv_qp* qp, enum ibv_wr_opcode opcode) {
  enum { SLOT = 1024 };
  const struct region region = new_region((size_t)MAX_SGE * SLOT, FULL_ACCESS);
  const bool is_source = is_client != (opcode == IBV_WR_RDMA_READ);
  const bool is_contiguous = is_server && opcode != IBV_WR_SEND;
  struct ibv_sge sges[MAX_SGE];
  uint8_t* pieces[MAX_SGE];
  size_t total = 0;

  for (size_t i = 0; i < MAX_SGE; i++) {
    pieces[i] = region.bytes + (is_contiguous ? total : (is_client ? MAX_SGE - 1 - i : i) * SLOT + 3);
    sges[i] = (struct ibv_sge){(uintptr_t)pieces[i], 1 + 31 * i, region.mr->lkey};
    total += sges[i].length;
    if (is_source) fill(pieces[i], sges[i].length, i);
  }
  meet();
  if (is_client) {
    struct request request = request_for(opcode, &region, 0, 0);
    request.wr.sg_list = sges;
    request.wr.num_sge = MAX_SGE;
    post(qp, request);
    COMPLETION(IBV_WC_SUCCESS);
  } else if (opcode == IBV_WR_SEND) {
    struct ibv_recv_wr wr = {.sg_list = sges, .num_sge = MAX_SGE};
    OK(ibv_post_recv(qp, &wr, &(struct ibv_recv_wr*){0}));
    EQUAL(COMPLETION(IBV_WC_SUCCESS).byte_len, total);
  }
  meet();
  for (size_t i = 0; i < MAX_SGE; i++) CHECK(is_filled(pieces[i], sges[i].length, i));
}

CASE(thirty_two_scatter_entries) {
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  check_scatter(qp, IBV_WR_SEND);
  check_scatter(qp, IBV_WR_RDMA_WRITE);
  check_scatter(qp, IBV_WR_RDMA_READ);
}

static size_t size_setting(void) {
  return strtoull(MADE(getenv("SIZE")), NULL, 10);
}

/* Connects $SIZE queue pairs, and then writes one word through each. */
CASE(many_queue_pairs) {
  const size_t count = size_setting();
  const struct region region = new_region(count * 8, FULL_ACCESS);
  struct ibv_qp** qps = MADE(calloc(count, sizeof(struct ibv_qp*)));

  cq = MADE(ibv_create_cq(context, (int)count, NULL, NULL, 0));
  for (size_t i = 0; i < count; i++) {
    struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);
    init.cap = (struct ibv_qp_cap){1, 1, 1, 1, 0};
    qps[i] = MADE(ibv_create_qp(pd, &init));
    ready_qp(qps[i], exchange(qps[i]->qp_num), (struct tuning){0});
  }
  meet();
  if (is_client) {
    fill(region.bytes, count * 8, 1);
    for (size_t i = 0; i < count; i++) post(qps[i], request_for(IBV_WR_RDMA_WRITE, &region, i * 8, 8));
    for (size_t i = 0; i < count; i++) {
      const struct ibv_wc wc = COMPLETION(IBV_WC_SUCCESS);
      EQUAL(wc.qp_num, qps[wc.wr_id / 8]->qp_num);
    }
  }
  meet();
  CHECK(is_filled(region.bytes, count * 8, 1));
  for (size_t i = 0; i < count; i++) OK(ibv_destroy_qp(qps[i]));
  free(qps);
}

/* Registers $SIZE bytes, and moves the longest message that fits to each end of them. */
CASE(large_region) {
  const size_t size = size_setting();
  const struct region region = new_region(size, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  struct ibv_port_attr port;

  OK(ibv_query_port(context, PORT, &port));
  const uint32_t length = size < port.max_msg_sz ? size : port.max_msg_sz;
  check_transfer(qp, IBV_WR_RDMA_WRITE, &region, size - length, length);
  check_transfer(qp, IBV_WR_RDMA_READ, &region, 0, length);
  check_transfer(qp, IBV_WR_SEND, &region, size - length, length);
}

static void make_other_objects(const struct region* region) {
  struct ibv_xrcd_init_attr domain = {
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1, .oflags = O_CREAT};
  struct ibv_qp_init_attr_ex target = {.qp_type = IBV_QPT_XRC_RECV,
                                       .comp_mask = IBV_QP_INIT_ATTR_XRCD,
                                       .xrcd = MADE(ibv_open_xrcd(context, &domain))};
  const union ibv_gid group = {.raw = {0xff, 0x0e, [15] = 1}};
  struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED,
                             .bind_info = {region->mr, (uintptr_t)region->bytes, 8, IBV_ACCESS_REMOTE_READ}};
  struct ibv_alloc_dm_attr block = {.length = MIB / 4};
  int blocks = 0;

  MADE(ibv_create_qp_ex(context, &target));
  new_srq();
  new_ah_to_peer();
  OK(ibv_attach_mcast(connected_qp(IBV_QPT_UD), &group, 0));
  OK(ibv_bind_mw(connected_qp(IBV_QPT_RC), MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_1)), &bind));
  COMPLETION(IBV_WC_SUCCESS);
  while (ibv_alloc_dm(context, &block)) blocks++;
  printf("device memory: %d blocks\n", blocks);
}

/* Both sides hold every kind of object. The client writes until the server's are taken away. */
CASE(hold_everything) {
  const struct region region = new_region(MIB, FULL_ACCESS | IBV_ACCESS_MW_BIND);

  make_other_objects(&region);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  check_transfer(qp, IBV_WR_RDMA_WRITE, &region, 0, MIB);
  say("holding");
  if (is_server) {
    EVENT(IBV_EVENT_DEVICE_FATAL);
    post(qp, request_for(IBV_WR_SEND, &region, 0, 1));
    for (int i = 0; i < 100; i++) NO_COMPLETION(); /* the doorbells are gone, but must not fault */
    exit(0);
  }
  struct ibv_wc wc = {0};
  while (wc.status == IBV_WC_SUCCESS) {
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, MIB));
    while (!ibv_poll_cq(cq, 1, &wc)) usleep(1000);
  }
  say(ibv_wc_status_str(wc.status));
  exit(0);
}
