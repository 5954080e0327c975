/* Cases about what a host node must do in the kernel's place: threads, processes, memory and descriptors. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "verbs_case.h"

enum { KIB = 1 << 10, MIB = 1 << 20, THREADS = 4, LANE = 8 * MIB };

struct lane {
  pthread_t thread;
  struct ibv_qp* qp;
  struct region region;
};

static void await_success(struct ibv_cq* queue) {
  struct ibv_wc wc;

  while (!ibv_poll_cq(queue, 1, &wc)) continue;
  EQUAL(wc.status, IBV_WC_SUCCESS);
}

/* From 1 byte to 300 KiB, and so both below and above the size that is staged. */
static uint32_t length_at(size_t offset) {
  const uint32_t length = 1 + (offset * 2654435761U + 70000) % (300 * KIB);

  return length < LANE - offset ? length : LANE - offset;
}

static void* write_lane(void* argument) {
  struct lane* lane = argument;
  int waiting = 0;

  for (size_t offset = 0; offset < LANE; offset += length_at(offset), waiting++) {
    for (; waiting == QUEUE_DEPTH; waiting--) await_success(lane->qp->send_cq);
    post(lane->qp, request_for(IBV_WR_RDMA_WRITE, &lane->region, offset, length_at(offset)));
    OK(ibv_dereg_mr(MADE(ibv_reg_mr(pd, lane->region.bytes, 1, 0))));
    OK(ibv_destroy_cq(MADE(ibv_create_cq(context, 1, NULL, NULL, 0))));
  }
  for (; waiting > 0; waiting--) await_success(lane->qp->send_cq);
  return NULL;
}

/* Together they have more in flight than the staging area holds. */
CASE(threads_share_a_context) {
  struct lane lanes[THREADS];

  for (int i = 0; i < THREADS; i++) {
    cq = MADE(ibv_create_cq(context, QUEUE_DEPTH, NULL, NULL, 0));
    lanes[i].qp = connected_qp(IBV_QPT_RC);
    lanes[i].region = new_region(LANE, FULL_ACCESS);
    if (is_client) fill(lanes[i].region.bytes, LANE, i);
  }
  for (int i = 0; is_client && i < THREADS; i++)
    OK(pthread_create(&lanes[i].thread, NULL, write_lane, &lanes[i]));
  for (int i = 0; is_client && i < THREADS; i++) OK(pthread_join(lanes[i].thread, NULL));
  meet();
  for (int i = 0; i < THREADS; i++) {
    CHECK(is_filled(lanes[i].region.bytes, LANE, i));
    OK(ibv_destroy_qp(lanes[i].qp));
    OK(ibv_dereg_mr(lanes[i].region.mr));
  }
}

/* It leaves nothing allocated, and reads bytes from malloc that only the adapter has written. */
CASE(tidy_program) {
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  struct region region = {.bytes = MADE(malloc(MIB))};

  region.mr = MADE(ibv_reg_mr(pd, region.bytes, MIB, FULL_ACCESS));
  region.peer_addr = exchange((uintptr_t)region.bytes);
  region.peer_rkey = exchange(region.mr->rkey);
  check_transfer(qp, IBV_WR_SEND, &region, 0, 100);
  check_transfer(qp, IBV_WR_RDMA_WRITE, &region, KIB, 100 * KIB);
  check_transfer(qp, IBV_WR_RDMA_READ, &region, MIB / 2, 100 * KIB);
  OK(ibv_destroy_qp(qp));
  OK(ibv_dereg_mr(region.mr));
  free(region.bytes);
  OK(ibv_destroy_cq(cq));
  OK(ibv_dealloc_pd(pd));
  OK(ibv_close_device(context));
}

static void await_child(pid_t child) {
  int status;

  EQUAL(waitpid(child, &status, 0), child);
  EQUAL(status, 0);
}

CASE(fork_and_exec) {
  const struct region region = new_region(MIB, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  pid_t child = fork();

  if (child == 0) { /* The child's region is its own memory, and the inherited one stays its parent's. */
    context = MADE(ibv_open_device(context->device));
    pd = MADE(ibv_alloc_pd(context));
    cq = MADE(ibv_create_cq(context, QUEUE_DEPTH, NULL, NULL, 0));
    struct region own = region;
    own.mr = MADE(ibv_reg_mr(pd, own.bytes, MIB, FULL_ACCESS));
    own.peer_rkey = exchange(own.mr->rkey);
    check_transfer(connected_qp(IBV_QPT_RC), IBV_WR_RDMA_WRITE, &own, 0, MIB);
    execlp("ibv_devinfo", "ibv_devinfo", NULL);
    _exit(1);
  }
  await_child(child);
  CHECK(is_untouched(region.bytes, MIB));

  child = vfork(); /* NOLINT(bugprone-unsafe-functions): as Python's subprocess does it */
  if (child == 0) {
    close_range(3, ~0U, 0);
    _exit(0);
  }
  await_child(child);
  check_transfer(qp, IBV_WR_SEND, &region, 0, MIB);
}

CASE(descriptors_may_be_moved_and_closed) {
  const struct region region = new_region(MIB, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  const int copy = dup(context->cmd_fd);
  const int null = open("/dev/null", O_WRONLY);

  OK(prctl(PR_SET_DUMPABLE, 0)); /* which leaves the daemon only /proc/PID/mem to copy with */
  OK(close(context->cmd_fd));
  EQUAL(dup2(copy, context->cmd_fd), context->cmd_fd);
  EQUAL(dup2(null, copy), copy);
  EQUAL(write(copy, "", 1), 1);
  for (int fd = null + 1; fd < 100; fd++) EQUAL(dup2(null, fd), fd);
  closefrom(null);
  OK(ibv_dealloc_pd(MADE(ibv_alloc_pd(context))));
  check_transfer(qp, IBV_WR_SEND, &region, 0, MIB);
}

CASE(memory_that_is_not_there) {
  uint8_t* pages = mmap(NULL, 2 * MTU, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  CHECK(!ibv_reg_mr(pd, pages, MTU, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
  OK(munmap(pages + MTU, MTU));
  CHECK(!ibv_reg_mr(pd, pages, MTU + 1, 0) && errno == EFAULT);
  MADE(ibv_reg_mr(pd, pages, MTU, 0));

  /* Nothing is pinned, so the request fails. The peer must get no bytes in place of the lost ones. */
  const struct region region = new_region(MIB, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  if (is_client) {
    fill(region.bytes, MTU, 1);
    OK(munmap(region.bytes + MTU, MTU));
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, 16 * MTU));
    COMPLETION(IBV_WC_LOC_PROT_ERR);
  }
  meet();
  if (is_server) CHECK(is_filled(region.bytes, MTU, 1) && is_untouched(region.bytes + MTU, MIB - MTU));
}

/* The keys of a staged payload count as any other's, and an address is not always the process's own. */
CASE(large_payloads_obey_their_keys) {
  struct region region = new_region(MIB, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_client) {
    struct request request = request_for(IBV_WR_RDMA_WRITE, &region, 0, MIB / 2);
    fill(region.bytes + MIB / 2, MIB / 2, 1);
    request.sge.lkey = MADE(ibv_reg_mr_iova(pd, region.bytes + MIB / 2, MIB / 2, request.sge.addr, 0))->lkey;
    post(qp, request);
    COMPLETION(IBV_WC_SUCCESS);
    request = request_for(IBV_WR_RDMA_WRITE, &region, MIB / 2, MIB / 2);
    request.sge.lkey ^= 1;
    post(qp, request);
    COMPLETION(IBV_WC_LOC_PROT_ERR);
  }
  meet();
  if (is_server) CHECK(is_filled(region.bytes, MIB / 2, 1) && is_untouched(region.bytes + MIB / 2, MIB / 2));
}

CASE(lists_and_polls_that_the_provider_gets_wrong) {
  struct ibv_cq_init_attr_ex attr = {.cqe = QUEUE_DEPTH, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN};
  struct ibv_cq_ex* queue = MADE(ibv_create_cq_ex(context, &attr));
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp_init_attr_ex init = {.qp_type = IBV_QPT_RC,
                                     .send_cq = cq = ibv_cq_ex_to_cq(queue),
                                     .recv_cq = ibv_cq_ex_to_cq(queue),
                                     .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 2, 2, 64},
                                     .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                     .pd = pd,
                                     .send_ops_flags = IBV_QP_EX_WITH_SEND};
  struct ibv_qp* qp = MADE(ibv_create_qp_ex(context, &init));
  const uintptr_t start = (uintptr_t)region.bytes;

  connect_qp(qp, (struct tuning){0});
  if (is_client) {
    struct ibv_qp_ex* builder = ibv_qp_to_qp_ex(qp);
    fill(region.bytes, 40, 1);
    ibv_wr_start(builder);
    builder->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_send(builder);
    ibv_wr_set_sge_list(builder, 2,
                        (struct ibv_sge[]){{start, 10, region.mr->lkey}, {start + 10, 30, region.mr->lkey}});
    ibv_wr_send(builder);
    ibv_wr_set_inline_data_list(builder, 2,
                                (struct ibv_data_buf[]){{region.bytes, 10}, {region.bytes + 10, 30}});
    OK(ibv_wr_complete(builder));
    COMPLETION(IBV_WC_SUCCESS);
    COMPLETION(IBV_WC_SUCCESS);
  } else {
    post_receive(qp, &region, 0, 100);
    post_receive(qp, &region, 100, 100);
  }
  meet();
  if (is_client) return;
  OK(ibv_start_poll(queue, &(struct ibv_poll_cq_attr){0}));
  EQUAL(ibv_wc_read_byte_len(queue), 40);
  OK(ibv_next_poll(queue));
  EQUAL(ibv_wc_read_byte_len(queue), 40);
  EQUAL(ibv_next_poll(queue), ENOENT);
  ibv_end_poll(queue);
  NO_COMPLETION();
  CHECK(is_filled(region.bytes, 40, 1) && is_filled(region.bytes + 100, 40, 1));
}

/* ibv_destroy_cq waits for the acknowledgement of every event that it is told of. */
CASE(unread_events_go_with_their_object) {
  struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(context));
  struct pollfd events[] = {{channel->fd, POLLIN, 0}, {context->async_fd, POLLIN, 0}};
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp_init_attr init;

  cq = MADE(ibv_create_cq(context, QUEUE_DEPTH, NULL, channel, 0));
  init = usual_qp(IBV_QPT_RC);
  init.srq = new_srq();
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &init));
  connect_qp(qp, (struct tuning){0});
  OK(ibv_req_notify_cq(cq, false));
  check_transfer(qp, IBV_WR_SEND, &region, 0, 1);
  move_to(qp, IBV_QPS_ERR);
  EQUAL(poll(events, 2, -1), 2);
  OK(ibv_destroy_qp(qp));
  OK(ibv_destroy_cq(cq));
  EQUAL(poll(events, 2, 0), 0);
}

/* Random commands, with small numbers where handles may lie. None may harm the daemon or the other node. */
CASE(nonsense_commands) {
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  struct ibv_context* other = MADE(ibv_open_device(context->device));
  static uint32_t response[256];
  int accepted = 0;

  srand(1);
  for (int round = 0; is_client && round < 5000; round++) {
    uint32_t words[40];
    for (size_t i = 0; i < COUNT(words); i++) words[i] = rand() % 4 ? rand() % 2 * (rand() % 24) : rand();
    const struct ib_uverbs_cmd_hdr header = {rand() % 48, 2 + rand() % 38, rand() % 8 ? COUNT(response) : 0};
    memcpy(words, &header, sizeof(header));
    if (header.out_words) memcpy(&words[2], &(void*){response}, sizeof(void*));
    accepted += write(other->cmd_fd, words, header.in_words * 4) > 0;
  }
  CHECK(is_server || accepted > 100);
  check_transfer(qp, IBV_WR_SEND, &region, 0, MTU);
}

/* Messages flow until one side is killed. The other checks every one, and then says how it ended. */
CASE(stream_until_killed) {
  enum { SLOTS = 16, SLOT = 64 * KIB };
  const struct region region = new_region(SLOTS * SLOT, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  struct ibv_qp_attr hasty = {.qp_state = IBV_QPS_SQD};
  struct ibv_wc wc = {0};

  OK(ibv_modify_qp(qp, &hasty, IBV_QP_STATE));
  hasty.timeout = 12;
  OK(ibv_modify_qp(qp, &hasty, IBV_QP_STATE | IBV_QP_TIMEOUT));
  move_to(qp, IBV_QPS_RTS);
  for (uint64_t number = 0; wc.status == IBV_WC_SUCCESS; number++) {
    const size_t offset = number % SLOTS * SLOT;
    const uint32_t length = number % 2 ? SLOT : 3 * MTU;
    if (number == 100) say("streaming");
    for (time_t probe_at = time(NULL) + 1; number >= SLOTS;) {
      const int count = ibv_poll_cq(cq, 1, &wc);
      if (count < 0) say("the device has gone"), exit(0);
      if (count > 0) break;
      if (is_client || time(NULL) < probe_at) continue;
      post(qp, (struct request){.wr.opcode = IBV_WR_RDMA_WRITE}); /* only a request can time out */
      probe_at++;
    }
    if (is_client) {
      fill(region.bytes + offset, length, number);
      post(qp, request_for(IBV_WR_SEND, &region, offset, length));
    } else {
      CHECK(number < SLOTS || wc.status != IBV_WC_SUCCESS ||
            is_filled(region.bytes + offset, length, number - SLOTS));
      post_receive(qp, &region, offset, SLOT);
    }
  }
  say(ibv_wc_status_str(wc.status));
  exit(0);
}

__attribute__((noinline)) void stop_here(void) {
  __asm__ volatile("");
}

/* The server waits in a debugger while the client, told so by a line of input, uses its memory. */
CASE(breakpoint) {
  const struct region region = new_region(MIB, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_server) {
    stop_here();
  } else {
    EQUAL(getchar(), '\n');
    fill(region.bytes, MIB, 1);
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, MIB));
    COMPLETION(IBV_WC_SUCCESS);
    memset(region.bytes, 0, MIB);
    post(qp, request_for(IBV_WR_RDMA_READ, &region, 0, MIB));
    COMPLETION(IBV_WC_SUCCESS);
    say("answered");
  }
  meet();
  CHECK(is_filled(region.bytes, MIB, 1));
  check_transfer(qp, IBV_WR_SEND, &region, 0, MIB);
}

CASE(link_layer_changes) {
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  struct ibv_async_event event = {0};

  post_receive(qp, &region, 0, 1);
  say("holding");
  while (event.event_type != IBV_EVENT_DEVICE_FATAL) OK(ibv_get_async_event(context, &event));
  COMPLETION(IBV_WC_WR_FLUSH_ERR);
  OK(ibv_destroy_qp(qp));
  exit(0);
}
