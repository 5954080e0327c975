/* Sends one message each way over a reliable InfiniBand connection, with no IP at all.
 *
 *   server:  ./ib_send_recv
 *   client:  ./ib_send_recv SERVER_LID
 *
 * Every port has a queue pair number 1, for management datagrams (MADs), so a LID is enough to reach it. The
 * two sides meet there, to tell each other where their own queue pairs are. conversation.c has the rest.
 * Sending MADs needs root.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <glob.h>
#include <rdma/ib_user_mad.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "conversation.h"

enum {
  MANAGEMENT_QPN = 1,
  VENDOR_CLASS = 0x0f, /* classes 0x09 to 0x0f are for anyone's use */
  METHOD_GET = 0x01,
  METHOD_GET_RESPONSE = 0x81,
  LAST_UNICAST_LID = 0xbfff,
};
static const uint32_t management_qkey = 0x80010000;

/* What the kernel's MAD device reads and writes. The MAD's numbers are in network byte order. */
struct message {
  struct ib_user_mad_hdr address;
  struct {
    uint8_t base_version, class, class_version, method;
    uint16_t status, class_specific;
    uint64_t transaction;
    uint16_t attribute, reserved;
    uint32_t modifier;
    uint8_t data[232];
  } mad;
};

struct channel {
  int fd;
  uint32_t agent;
  uint16_t server_lid; /* 0 in the server */
  uint32_t requests;
};

/* Opens the first InfiniBand port that is active. */
static void open_device(struct conversation* c) {
  struct ibv_device** devices = made(ibv_get_device_list(NULL), "ibv_get_device_list");

  for (struct ibv_device** device = devices; *device; device++) {
    struct ibv_port_attr port;

    c->context = made(ibv_open_device(*device), "ibv_open_device");
    for (uint8_t number = 1; ibv_query_port(c->context, number, &port) == 0; number++) {
      if (port.link_layer != IBV_LINK_LAYER_INFINIBAND || port.state != IBV_PORT_ACTIVE) continue;
      check(ibv_query_gid_ex(c->context, number, 0, &c->gid, 0), "ibv_query_gid_ex");
      printf("Using %s, port %u, LID %u\n", ibv_get_device_name(*device), number, port.lid);
      ibv_free_device_list(devices);
      return;
    }
    ibv_close_device(c->context);
  }
  errx(EXIT_FAILURE, "no InfiniBand port is active (see ibv_devinfo)");
}

static unsigned read_port_number(const char* path) {
  char text[16];
  FILE* file = made(fopen(path, "re"), path);

  made(fgets(text, sizeof(text), file), path);
  fclose(file);
  return strtoul(text, NULL, 10);
}

/* Each port has a MAD device, which sysfs lists beside the adapter. */
static int open_mad_device(const struct conversation* c) {
  char path[2 * IBV_SYSFS_PATH_MAX];
  glob_t found;
  int fd = -1;

  snprintf(path, sizeof(path), "%s/device/infiniband_mad/umad*/port", c->context->device->ibdev_path);
  if (glob(path, 0, NULL, &found) != 0) errx(EXIT_FAILURE, "there is no MAD device; run: modprobe ib_umad");
  for (char** name = found.gl_pathv; *name && fd < 0; name++) {
    if (read_port_number(*name) != c->gid.port_num) continue;
    *strrchr(*name, '/') = '\0';
    snprintf(path, sizeof(path), "/dev/infiniband%s", strrchr(*name, '/'));
    fd = open(path, O_RDWR | O_CLOEXEC);
  }
  if (fd < 0) err(EXIT_FAILURE, "%s", path);
  globfree(&found);
  return fd;
}

/* The kernel gives the server its class's requests, and a client the responses to its own. */
static void open_channel(struct channel* channel, const struct conversation* c) {
  struct ib_user_mad_reg_req2 request = {.qpn = MANAGEMENT_QPN,
                                         .mgmt_class = VENDOR_CLASS,
                                         .mgmt_class_version = 1,
                                         .method_mask = {c->is_server ? 1 << METHOD_GET : 0}};

  channel->fd = open_mad_device(c);
  if (ioctl(channel->fd, IB_USER_MAD_REGISTER_AGENT2, &request))
    err(EXIT_FAILURE, "cannot register for MADs (is another server running?)");
  channel->agent = request.id;
}

static void send_message(const struct channel* channel, struct message* message, const void* data,
                         size_t size) {
  message->address.id = channel->agent;
  message->address.qpn = htonl(MANAGEMENT_QPN);
  message->address.qkey = htonl(management_qkey);
  memcpy(message->mad.data, data, size);
  if (write(channel->fd, message, sizeof(*message)) < 0) err(EXIT_FAILURE, "cannot send a MAD");
}

static void receive_message(const struct channel* channel, struct message* message, void* data, size_t size) {
  if (read(channel->fd, message, sizeof(*message)) < 0) err(EXIT_FAILURE, "cannot receive a MAD");
  memcpy(data, message->mad.data, size);
}

static void answer(void* channel, const void* ours, void* theirs, size_t size) {
  struct message message;

  receive_message(channel, &message, theirs, size);
  message.mad.method = METHOD_GET_RESPONSE; /* it keeps the sender's address and transaction */
  send_message(channel, &message, ours, size);
}

static void ask(void* opaque, const void* ours, void* theirs, size_t size) {
  struct channel* channel = opaque;
  struct message message = {
      .address = {.lid = htons(channel->server_lid), .timeout_ms = PATIENCE_SECONDS * 1000},
      .mad = {.base_version = 1,
              .class = VENDOR_CLASS,
              .class_version = 1,
              .method = METHOD_GET,
              .transaction = htobe64(++channel->requests)},
  };

  send_message(channel, &message, ours, size);
  receive_message(channel, &message, theirs, size);
  if (message.address.status != 0) errx(EXIT_FAILURE, "nothing answers at LID %u", channel->server_lid);
  if (message.mad.status != 0)
    errx(EXIT_FAILURE, "LID %u has no server (start it there first)", channel->server_lid);
}

static uint16_t parse_lid(const char* text) {
  char* end;
  const unsigned long lid = strtoul(text, &end, 0);

  if (*end || lid == 0 || lid > LAST_UNICAST_LID)
    errx(2, "'%s' is not a LID; use the server's port_lid from ibv_devinfo", text);
  return lid;
}

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) errx(2, "usage: %s [SERVER_LID]", argv[0]);
  const bool is_server = argc == 1;
  struct channel channel = {.server_lid = is_server ? 0 : parse_lid(argv[1])};
  struct conversation conversation = {
      .is_server = is_server, .exchange = is_server ? answer : ask, .channel = &channel};

  open_device(&conversation);
  open_channel(&channel, &conversation);
  if (is_server) puts("Waiting for a client");
  fflush(stdout);
  converse(&conversation);
  close(channel.fd);
  ibv_close_device(conversation.context);
  return EXIT_SUCCESS;
}
