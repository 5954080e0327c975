// The names of a lab's nodes. libc reads /etc/hosts where the library cannot see it, and would ask the
// machine's name server about them.
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "preload/network_lab.h"
#include "preload/next.h"

enum { NAME_SIZE = sizeof "node4294967295" };

static char* write_name(uint32_t node, char name[NAME_SIZE]) {
  snprintf(name, NAME_SIZE, "node%u", node);
  return name;
}

// In the isolated tier the kernel knows the name.
EXPORT int uname(struct utsname* system) {
  if (NEXT(uname)(system) != 0) return -1;
  if (own_lab()->plain) write_name(own_lab()->node, system->nodename);
  return 0;
}

EXPORT int gethostname(char* name, size_t size) {
  if (!own_lab()->plain) return NEXT(gethostname)(name, size);
  char own[NAME_SIZE];
  const size_t length = strlen(write_name(own_lab()->node, own)) + 1;
  memcpy(name, own, length < size ? length : size);
  return length <= size ? 0 : fail_with(ENAMETOOLONG);
}

EXPORT int __gethostname_chk(char* name, size_t size, size_t room) {
  if (size > room) abort();
  return gethostname(name, size);
}

// libc looks the kernel's host name up. This is what it would make of the node's address.
EXPORT long gethostid(void) {
  if (own_lab()->network == NULL) return NEXT(gethostid)();
  const uint32_t address = htonl(lab_address(own_lab()->node, 0));
  return (int32_t)(address << 16 | address >> 16);
}

EXPORT int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints,
                       struct addrinfo** result) {
  const struct lab* lab = own_lab();
  if (lab->network == NULL) return NEXT(getaddrinfo)(name, service, hints, result);
  struct addrinfo wanted =
      hints == NULL ? (struct addrinfo){.ai_flags = AI_V4MAPPED | AI_ADDRCONFIG} : *hints;
  // A node has IPv4 alone, whatever the machine has.
  const bool depends_on_us =
      (wanted.ai_flags & AI_ADDRCONFIG) || name == NULL || strcasecmp(name, "localhost") == 0;
  if (lab->plain && wanted.ai_family == AF_UNSPEC && depends_on_us) wanted.ai_family = AF_INET;
  if (lab->plain) wanted.ai_flags &= ~AI_ADDRCONFIG;
  const uint32_t node = (wanted.ai_flags & AI_NUMERICHOST) ? 0 : find_node_name(lab, name);
  if (node == 0) return NEXT(getaddrinfo)(name, service, &wanted, result);

  char text[INET_ADDRSTRLEN];
  const struct in_addr address = {htonl(lab_address(node, 0))};
  const int status =
      NEXT(getaddrinfo)(inet_ntop(AF_INET, &address, text, sizeof text), service, &wanted, result);
  // The address, which libc gives as its own name, is never shorter.
  if (status == 0 && (*result)->ai_canonname != NULL) {
    char canonical[NAME_SIZE];
    memcpy((*result)->ai_canonname, canonical, strlen(write_name(node, canonical)) + 1);
  }
  return status;
}

EXPORT int getnameinfo(const struct sockaddr* address, socklen_t size, char* host, socklen_t host_size,
                       char* service, socklen_t service_size, int flags) {
  const struct lab* lab = own_lab();
  union socket_address copy;
  uint32_t ipv4;
  struct place place;
  if (lab->network == NULL || host == NULL || host_size == 0 || (flags & NI_NUMERICHOST) ||
      !copy_socket_address(address, size, &copy) || !get_ipv4(&copy, &ipv4) ||
      !find_lab_address(lab, ipv4, &place)) {
    return NEXT(getnameinfo)(address, size, host, host_size, service, service_size, flags);
  }
  if (place.node == 0)
    return NEXT(getnameinfo)(address, size, host, host_size, service, service_size, flags | NI_NUMERICHOST);
  char name[NAME_SIZE];
  if (snprintf(host, host_size, "%s", write_name(place.node, name)) >= (int)host_size) return EAI_OVERFLOW;
  return service == NULL
             ? 0
             : NEXT(getnameinfo)(address, size, NULL, 0, service, service_size, flags & ~NI_NAMEREQD);
}

// What a hostent points to.
struct host_record {
  char* addresses[2];
  char* aliases[1];
  struct in_addr address;
  char name[NAME_SIZE];
};

static int describe(struct place place, struct hostent* host, char* buffer, size_t size,
                    struct hostent** result, int* host_error) {
  const size_t padding = -(uintptr_t)buffer % _Alignof(struct host_record);
  *result = NULL;
  *host_error = HOST_NOT_FOUND;
  if (place.node == 0) return 0;
  if (size < padding + sizeof(struct host_record)) {
    *host_error = NETDB_INTERNAL;
    return errno = ERANGE;
  }
  struct host_record* record = (struct host_record*)(buffer + padding);
  *record = (struct host_record){.addresses = {(char*)&record->address},
                                 .address = {htonl(lab_address(place.node, place.port_index))}};
  *host = (struct hostent){.h_name = write_name(place.node, record->name),
                           .h_aliases = record->aliases,
                           .h_addrtype = AF_INET,
                           .h_length = sizeof record->address,
                           .h_addr_list = record->addresses};
  *result = host;
  *host_error = NETDB_SUCCESS;
  return 0;
}

static struct hostent* describe_statically(struct place place) {
  static struct hostent host;
  static struct host_record record;
  struct hostent* result;
  describe(place, &host, (char*)&record, sizeof record, &result, &h_errno);
  return result;
}

// A node's name has no address of another family.
static bool find_name(const char* name, int family, struct place* place) {
  const uint32_t node = find_node_name(own_lab(), name);
  *place = (struct place){.node = family == AF_INET ? node : 0};
  return node != 0;
}

static bool find_address(const void* address, socklen_t size, int family, struct place* place) {
  uint32_t ipv4;
  if (own_lab()->network == NULL || family != AF_INET || size != sizeof ipv4) return false;
  memcpy(&ipv4, address, sizeof ipv4);
  return find_lab_address(own_lab(), ntohl(ipv4), place);
}

EXPORT struct hostent* gethostbyname(const char* name) {
  struct place place;
  return find_name(name, AF_INET, &place) ? describe_statically(place) : NEXT(gethostbyname)(name);
}

EXPORT struct hostent* gethostbyname2(const char* name, int family) {
  struct place place;
  return find_name(name, family, &place) ? describe_statically(place) : NEXT(gethostbyname2)(name, family);
}

EXPORT struct hostent* gethostbyaddr(const void* address, socklen_t size, int family) {
  struct place place;
  return find_address(address, size, family, &place) ? describe_statically(place)
                                                     : NEXT(gethostbyaddr)(address, size, family);
}

EXPORT int gethostbyname_r(const char* name, struct hostent* host, char* buffer, size_t size,
                           struct hostent** result, int* host_error) {
  struct place place;
  return find_name(name, AF_INET, &place)
             ? describe(place, host, buffer, size, result, host_error)
             : NEXT(gethostbyname_r)(name, host, buffer, size, result, host_error);
}

EXPORT int gethostbyname2_r(const char* name, int family, struct hostent* host, char* buffer, size_t size,
                            struct hostent** result, int* host_error) {
  struct place place;
  return find_name(name, family, &place)
             ? describe(place, host, buffer, size, result, host_error)
             : NEXT(gethostbyname2_r)(name, family, host, buffer, size, result, host_error);
}

EXPORT int gethostbyaddr_r(const void* address, socklen_t address_size, int family, struct hostent* host,
                           char* buffer, size_t size, struct hostent** result, int* host_error) {
  struct place place;
  return find_address(address, address_size, family, &place)
             ? describe(place, host, buffer, size, result, host_error)
             : NEXT(gethostbyaddr_r)(address, address_size, family, host, buffer, size, result, host_error);
}
