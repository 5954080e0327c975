// Maps the lab's network file, and tells the lab's addresses from others.
#include "preload/network_lab.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static uint32_t number_in_name(const char* name) {
  if (name == NULL || strncasecmp(name, "node", 4) != 0 || name[4] == '0') return 0;
  uint32_t number = 0;
  for (name += 4; *name >= '0' && *name <= '9' && number <= HICAIN_NETWORK_MAX_NODES; ++name)
    number = number * 10 + (uint32_t)(*name - '0');
  return *name == '\0' && number <= HICAIN_NETWORK_MAX_NODES ? number : 0;
}

// Through bare system calls, since a sanitizer that wraps these functions may not have started yet.
static void* map(int fd, size_t size) {
  const long memory =
      fd < 0 ? syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
             : syscall(SYS_mmap, NULL, size, PROT_READ, MAP_SHARED, fd, 0);
  return memory == -1 ? NULL : (void*)memory;
}

// When the lab has gone, or the program has become another user, every address that a lab could have stays
// unreachable.
static const struct hicain_network* closed_network(void) {
  struct hicain_network* network = map(-1, sizeof *network);
  if (network == NULL) abort();
  network->loopback_range = UINT8_MAX;
  network->subnet_count = HICAIN_NETWORK_MAX_PORTS;
  network->prefix_length = 16;
  return network;
}

static const struct lab* load_lab(void) {
  static const struct lab kNone;
  const char* file = getenv(HICAIN_NETWORK_VARIABLE);
  const uint32_t node = number_in_name(getenv(HICAIN_NODE_VARIABLE));
  if (file == NULL) return &kNone;

  const int error = errno;
  const int fd = node == 0 ? -1 : (int)syscall(SYS_openat, AT_FDCWD, file, O_RDONLY | O_CLOEXEC);
  const struct hicain_network* network = fd < 0 ? NULL : map(fd, sizeof *network);
  if (fd >= 0) syscall(SYS_close, fd);
  if (network == NULL) network = closed_network();
  struct lab* lab = map(-1, sizeof *lab + strlen(file) + 1);
  if (lab == NULL) abort();
  *lab = (struct lab){.network = network,
                      .file = memcpy(lab + 1, file, strlen(file)),
                      .node = node == 0 ? 1 : node,
                      .plain = network->loopback_range != 0};
  errno = error;
  return lab;
}

// Threads that race here load the same thing.
const struct lab* own_lab(void) {
  static const struct lab* known;
  const struct lab* lab = __atomic_load_n(&known, __ATOMIC_ACQUIRE);
  if (lab != NULL) return lab;
  lab = load_lab();
  // Before libc has started there is no environment to go by.
  if (environ != NULL) __atomic_store_n(&known, lab, __ATOMIC_RELEASE);
  return lab;
}

// Before the program can change its environment.
__attribute__((constructor)) static void load_early(void) {
  own_lab();
}

bool find_lab_address(const struct lab* lab, uint32_t address, struct place* place) {
  const uint32_t port_index = address >> 16 & 0xff;
  if (port_index >= lab->network->subnet_count || (address & lab_netmask(lab)) != lab_address(0, port_index))
    return false;
  const uint32_t node = address & 0xffff;
  *place = (struct place){.node = node <= lab->network->node_count ? node : 0, .port_index = port_index};
  return true;
}

bool find_loopback_address(const struct lab* lab, uint32_t address, struct place* place) {
  *place = (struct place){.node = (address & 0xfff) + 1, .port_index = address >> 12 & 0xf};
  return address == hicain_loopback_address(lab->network, place->node, place->port_index);
}

uint32_t find_node_name(const struct lab* lab, const char* name) {
  const uint32_t node = number_in_name(name);
  return lab->network != NULL && node <= lab->network->node_count ? node : 0;
}

bool copy_socket_address(const struct sockaddr* address, socklen_t size, union socket_address* copy) {
  // The kernel takes an IPv6 address without its last member, the scope.
  const socklen_t shortest_v6 = sizeof copy->v6 - sizeof copy->v6.sin6_scope_id;
  if (address == NULL || size < sizeof copy->v4) return false;
  if (address->sa_family != AF_INET && (address->sa_family != AF_INET6 || size < shortest_v6)) return false;
  memset(copy, 0, sizeof *copy);
  memcpy(copy, address, size < sizeof *copy ? size : sizeof *copy);
  return true;
}

socklen_t socket_address_size(const union socket_address* address) {
  return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

bool get_ipv4(const union socket_address* address, uint32_t* ipv4) {
  const bool is_v4 = address->any.sa_family == AF_INET;
  *ipv4 = ntohl(is_v4 ? address->v4.sin_addr.s_addr : address->v6.sin6_addr.s6_addr32[3]);
  return is_v4 || (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr));
}

void set_ipv4(union socket_address* address, uint32_t ipv4) {
  if (address->any.sa_family == AF_INET) {
    address->v4.sin_addr.s_addr = htonl(ipv4);
  } else {
    address->v6.sin6_addr = (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(ipv4)}};
  }
}

void explain(const char* piece, ...) {
  struct iovec line[16] = {{"hicain: ", 8}};
  int count = 1;
  va_list rest;
  va_start(rest, piece);
  for (; piece != NULL && count < 15; piece = va_arg(rest, const char*))
    line[count++] = (struct iovec){(void*)piece, strlen(piece)};
  va_end(rest);
  line[count++] = (struct iovec){"\n", 1};
  syscall(SYS_writev, STDERR_FILENO, line, count);
}

int fail_with(int error) {
  errno = error;
  return -1;
}
