/* Sends one message each way over a reliable RoCEv2 connection, with nothing but libibverbs.
 *
 *   server:  ./roce_send_recv
 *   client:  ./roce_send_recv SERVER_ADDRESS
 *
 * The two sides first meet over TCP, to tell each other where their queue pairs are. conversation.c has the
 * rest.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "conversation.h"

enum { TCP_PORT = 18515 };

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

static void exchange(void* channel, const void* ours, void* theirs, size_t size) {
  const int peer = *(int*)channel;

  if (send(peer, ours, size, MSG_NOSIGNAL) != (ssize_t)size ||
      recv(peer, theirs, size, MSG_WAITALL) != (ssize_t)size)
    errx(EXIT_FAILURE, "the peer hung up");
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
static void open_device(struct conversation* c, int peer) {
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

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) errx(2, "usage: %s [SERVER_ADDRESS]", argv[0]);
  int peer = argc == 1 ? wait_for_client() : call_server(argv[1]);
  struct conversation conversation = {.is_server = argc == 1, .exchange = exchange, .channel = &peer};

  open_device(&conversation, peer);
  converse(&conversation);
  ibv_close_device(conversation.context);
  close(peer);
  return EXIT_SUCCESS;
}
