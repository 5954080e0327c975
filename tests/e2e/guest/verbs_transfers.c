/* Cases in which data arrives: lengths, immediate data, datagrams, flags and completions. */
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <poll.h>
#include <pthread.h>

#include "verbs_case.h"

enum { IMMEDIATE = 0x11223344, UDP_BTH_DETH_ICRC = 8 + 12 + 8 + 4 };

/* Each message starts at an odd address, between bytes that must stay as they are. */
static void check_lengths(enum ibv_qp_type type, enum ibv_wr_opcode opcode) {
  static const uint32_t lengths[] = {0, 1, 2, 3, 4, 5, MTU - 1, MTU, MTU + 1, 2 * MTU + 1};
  const size_t slot = 3 * (size_t)MTU;
  const struct region region = new_region(COUNT(lengths) * slot, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(type);

  for (size_t i = 0; i < COUNT(lengths); i++) {
    const uint8_t* start = region.bytes + i * slot;

    check_transfer(qp, opcode, &region, i * slot + 1, lengths[i]);
    CHECK(is_untouched(start, 1) && is_untouched(start + 1 + lengths[i], slot - 1 - lengths[i]));
  }
}

CASE(write_lengths) {
  check_lengths(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
}

CASE(other_lengths) {
  check_lengths(IBV_QPT_RC, IBV_WR_SEND);
  check_lengths(IBV_QPT_RC, IBV_WR_RDMA_READ);
  check_lengths(IBV_QPT_UC, IBV_WR_SEND);
  check_lengths(IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM);
}

CASE(empty_read_and_write_need_no_key) {
  struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  region.peer_rkey = 0xdeadbeef;
  region.peer_addr = 0;
  check_transfer(qp, IBV_WR_RDMA_WRITE, &region, 0, 0);
  check_transfer(qp, IBV_WR_RDMA_READ, &region, 0, 0);
}

/* Moves a megabyte each way. */
CASE(bulk) {
  enum { LENGTH = 1 << 20 };
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  check_transfer(qp, IBV_WR_RDMA_WRITE, &region, 0, LENGTH);
  check_transfer(qp, IBV_WR_RDMA_READ, &region, 0, LENGTH);
}

static struct request write_with_immediate(const struct region* region) {
  struct request request = request_for(IBV_WR_RDMA_WRITE_WITH_IMM, region, 0, MTU + 1);

  if (is_client) fill(region->bytes, MTU + 1, 1);
  request.wr.imm_data = htonl(IMMEDIATE);
  return request;
}

/* The first write takes the only receive, and leaves its buffer alone. The second finds none. */
static void check_write_consumes_a_receive(struct ibv_srq* srq) {
  const size_t buffer = 2 * (size_t)MTU;
  const struct region region = new_region(buffer + MTU, FULL_ACCESS);
  struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);

  init.srq = srq;
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &init));
  connect_qp(qp, (struct tuning){.no_rnr_retry = true});
  if (is_server) post_receive(qp, &region, buffer, MTU);
  meet();
  if (is_client) {
    post(qp, write_with_immediate(&region));
    EQUAL(COMPLETION(IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
    post(qp, write_with_immediate(&region));
    COMPLETION(IBV_WC_RNR_RETRY_EXC_ERR);
  } else {
    const struct ibv_wc wc = COMPLETION(IBV_WC_SUCCESS);
    EQUAL(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    EQUAL(wc.wc_flags, IBV_WC_WITH_IMM);
    EQUAL(ntohl(wc.imm_data), IMMEDIATE);
    EQUAL(wc.wr_id, buffer);
    EQUAL(wc.byte_len, MTU + 1);
    CHECK(is_filled(region.bytes, MTU + 1, 1) && is_untouched(region.bytes + buffer, MTU));
  }
  meet();
  NO_COMPLETION();
}

CASE(write_with_immediate_consumes_a_receive) {
  check_write_consumes_a_receive(NULL);
  check_write_consumes_a_receive(new_srq());
}

static long receives_missed(void) {
  FILE* file = MADE(fopen("/sys/class/infiniband/hicain_ib0/ports/1/hw_counters/out_of_buffer", "r"));
  char text[32];

  MADE(fgets(text, sizeof(text), file));
  fclose(file);
  return strtol(text, NULL, 10);
}

CASE(write_with_immediate_waits_for_a_receive) {
  const long missed = receives_missed();
  const struct region region = new_region(MTU + 1, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  if (is_client) {
    post(qp, write_with_immediate(&region));
  } else {
    while (receives_missed() < missed + 10) NO_COMPLETION(); /* more than any finite retry count */
    post_receive(qp, &region, 0, 0);
  }
  COMPLETION(IBV_WC_SUCCESS);
  CHECK(is_filled(region.bytes, MTU + 1, 1));
}

static void check_ipv4_header(const uint8_t* grh, uint32_t ip_payload) {
  const struct iphdr* ip = (const struct iphdr*)(grh + GRH_SIZE - sizeof(*ip));
  uint32_t sum = 0;

  for (size_t at = GRH_SIZE - sizeof(*ip); at < GRH_SIZE; at += 2) sum += grh[at] << 8 | grh[at + 1];
  EQUAL(sum % 0xffff, 0);
  EQUAL(ip->version, 4);
  EQUAL(ip->protocol, IPPROTO_UDP);
  EQUAL(ntohs(ip->tot_len), sizeof(*ip) + ip_payload);
  CHECK(!memcmp(&ip->saddr, peer_gid.raw + 12, 4) && !memcmp(&ip->daddr, gid.raw + 12, 4));
}

static void check_ipv6_header(const uint8_t* grh, uint32_t ip_payload) {
  const struct ip6_hdr* ip = (const struct ip6_hdr*)grh;

  EQUAL(ip->ip6_vfc >> 4, 6);
  EQUAL(ip->ip6_nxt, IPPROTO_UDP);
  EQUAL(ntohs(ip->ip6_plen), ip_payload);
  CHECK(!memcmp(&ip->ip6_src, &peer_gid, sizeof(gid)) && !memcmp(&ip->ip6_dst, &gid, sizeof(gid)));
}

static struct ibv_wc receive_datagram(const struct region* region, uint32_t length, uint32_t peer_qpn) {
  const struct ibv_wc wc = COMPLETION(IBV_WC_SUCCESS);
  const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED((const struct in6_addr*)gid.raw);

  EQUAL(wc.opcode, IBV_WC_RECV);
  EQUAL(wc.wc_flags, IBV_WC_GRH);
  EQUAL(wc.src_qp, peer_qpn);
  EQUAL(wc.byte_len, GRH_SIZE + length);
  EQUAL(wc.sl & 7, is_ipv4 ? 2 : 1); /* the packet type, as UCX reads it */
  (is_ipv4 ? check_ipv4_header : check_ipv6_header)(region->bytes, UDP_BTH_DETH_ICRC + length);
  CHECK(is_filled(region->bytes + GRH_SIZE, length, 1));
  return wc;
}

/* The server answers with nothing but what the completion and the GRH tell it. */
CASE(datagram_and_answer) {
  const size_t outgoing = GRH_SIZE + MTU;
  const struct region region = new_region(outgoing + MTU, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_UD);
  struct request request = request_for(IBV_WR_SEND, &region, outgoing, MTU);

  fill(region.bytes + outgoing, MTU, 1);
  post_receive(qp, &region, 0, outgoing);
  const uint32_t peer_qpn = exchange(qp->qp_num);
  request.wr.send_flags = 0;
  request.wr.wr.ud.remote_qpn = peer_qpn;
  request.wr.wr.ud.remote_qkey = QKEY;
  if (is_client) {
    request.wr.wr.ud.ah = new_ah_to_peer();
    post(qp, request);
  }
  struct ibv_wc wc = receive_datagram(&region, MTU, peer_qpn);
  if (is_server) {
    request.wr.wr.ud.ah = MADE(ibv_create_ah_from_wc(pd, &wc, (struct ibv_grh*)region.bytes, PORT));
    post(qp, request);
  }
}

/* The queue pair is drained, so that the adapter cannot have read the buffer before it changes. */
CASE(inline_data_is_copied_when_posted) {
  enum { LENGTH = 960 };
  const struct region region = new_region(LENGTH, FULL_ACCESS);
  struct ibv_qp_init_attr init = usual_qp(IBV_QPT_RC);
  uint8_t unregistered[LENGTH];

  init.cap.max_inline_data = LENGTH;
  struct ibv_qp* qp = MADE(ibv_create_qp(pd, &init));
  connect_qp(qp, (struct tuning){0});
  if (is_client) {
    struct request request = request_for(IBV_WR_RDMA_WRITE, &region, 0, LENGTH);
    request.sge = (struct ibv_sge){(uintptr_t)unregistered, LENGTH, 0};
    request.wr.send_flags |= IBV_SEND_INLINE;
    fill(unregistered, LENGTH, 1);
    move_to(qp, IBV_QPS_SQD);
    post(qp, request);
    fill(unregistered, LENGTH, 2);
    move_to(qp, IBV_QPS_RTS);
    COMPLETION(IBV_WC_SUCCESS);
  }
  meet();
  if (is_server) CHECK(is_filled(region.bytes, LENGTH, 1));
}

/* The client reads the first half, and in the same post writes what it read to the second. */
CASE(fence_waits_for_a_read) {
  enum { HALF = 16 * MTU };
  const struct region region = new_region(2 * (size_t)HALF, FULL_ACCESS);

  if (is_server) fill(region.bytes, HALF, 1);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  if (is_client) {
    struct request read = request_for(IBV_WR_RDMA_READ, &region, 0, HALF);
    struct request write = request_for(IBV_WR_RDMA_WRITE, &region, HALF, HALF);
    write.wr.sg_list = &read.sge;
    write.wr.num_sge = 1;
    write.wr.send_flags |= IBV_SEND_FENCE;
    read.wr.next = &write.wr;
    post(qp, read);
    EQUAL(COMPLETION(IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
    EQUAL(COMPLETION(IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
  }
  meet();
  if (is_server) CHECK(is_filled(region.bytes + HALF, HALF, 1));
}

CASE(only_a_solicited_message_wakes) {
  struct ibv_comp_channel* channel = MADE(ibv_create_comp_channel(context));
  struct pollfd events = {.fd = channel->fd, .events = POLLIN};
  const struct region region = new_region(MTU, FULL_ACCESS);

  cq = MADE(ibv_create_cq(context, QUEUE_DEPTH, NULL, channel, 0));
  OK(ibv_req_notify_cq(cq, true));
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  check_transfer(qp, IBV_WR_SEND, &region, 0, MTU);
  EQUAL(poll(&events, 1, 0), 0);
  meet();
  if (is_client) {
    struct request request = request_for(IBV_WR_SEND, &region, 0, MTU);
    request.wr.send_flags |= IBV_SEND_SOLICITED;
    post(qp, request);
  } else {
    struct ibv_cq* woken;
    void* cq_context;
    post_receive(qp, &region, 0, MTU);
    OK(ibv_get_cq_event(channel, &woken, &cq_context));
    CHECK(woken == cq);
  }
  COMPLETION(IBV_WC_SUCCESS);
}

static void* do_nothing(void* unused) {
  return unused;
}

/* Locks are real only once a process has had a second thread. */
CASE(arming_inside_a_batch_of_polls) {
  struct ibv_cq_init_attr_ex attr = {.cqe = QUEUE_DEPTH, .channel = MADE(ibv_create_comp_channel(context))};
  struct ibv_cq_ex* extended = MADE(ibv_create_cq_ex(context, &attr));
  const struct region region = new_region(MTU, FULL_ACCESS);
  pthread_t thread;

  OK(pthread_create(&thread, NULL, do_nothing, NULL));
  cq = ibv_cq_ex_to_cq(extended);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  if (is_client) {
    struct ibv_cq* woken;
    void* cq_context;
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, MTU));
    while (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){0}) == ENOENT) continue;
    OK(ibv_req_notify_cq(cq, false));
    ibv_end_poll(extended);
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, MTU));
    OK(ibv_get_cq_event(attr.channel, &woken, &cq_context));
    COMPLETION(IBV_WC_SUCCESS);
  }
  meet();
}

static uint64_t adapter_clock(void) {
  struct ibv_values_ex values = {.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};

  OK(ibv_query_rt_values_ex(context, &values));
  return values.raw_clock.tv_sec * 1000000000ULL + values.raw_clock.tv_nsec;
}

CASE(timestamps_lie_between_post_and_poll) {
  struct ibv_cq_init_attr_ex init = {.cqe = QUEUE_DEPTH, .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
  struct ibv_cq_ex* extended = MADE(ibv_create_cq_ex(context, &init));
  const struct region region = new_region(MTU, FULL_ACCESS);

  cq = ibv_cq_ex_to_cq(extended);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  for (int round = 0; is_client && round < 100; round++) {
    const uint64_t before = adapter_clock();
    post(qp, request_for(IBV_WR_RDMA_WRITE, &region, 0, MTU));
    while (ibv_start_poll(extended, &(struct ibv_poll_cq_attr){0}) == ENOENT) continue;
    EQUAL(extended->status, IBV_WC_SUCCESS);
    CHECK(before < ibv_wc_read_completion_ts(extended));
    CHECK(ibv_wc_read_completion_ts(extended) <= adapter_clock());
    ibv_end_poll(extended);
  }
}

CASE(thread_domain) {
  struct ibv_td* td = MADE(ibv_alloc_td(context, &(struct ibv_td_init_attr){0}));
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_parent_domain_init_attr init = {.pd = pd, .td = td};

  pd = MADE(ibv_alloc_parent_domain(context, &init));
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);
  check_transfer(qp, IBV_WR_SEND, &region, 0, MTU);
  EQUAL(ibv_dealloc_td(td), EBUSY);
  EQUAL(ibv_dealloc_pd(pd), EBUSY);
  OK(ibv_destroy_qp(qp));
  OK(ibv_dealloc_pd(pd));
  OK(ibv_dealloc_td(td));
}

/* For strace to watch. */
CASE(post_and_poll) {
  const struct region region = new_region(MTU, FULL_ACCESS);
  struct ibv_qp* qp = connected_qp(IBV_QPT_RC);

  say("begin");
  for (int round = 0; round < 1000; round++) {
    OK(ibv_req_notify_cq(cq, false));
    post_receive(qp, &region, 0, MTU);
    post(qp, request_for(IBV_WR_SEND, &region, 0, MTU));
    COMPLETION(IBV_WC_SUCCESS);
    COMPLETION(IBV_WC_SUCCESS);
  }
  say("end");
}
