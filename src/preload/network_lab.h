// The lab's network, as this process sees it. IPv4 addresses are in host byte order.
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "hicain/network.h"

struct lab {
  const struct hicain_network* network;  // NULL on no node
  const char* file;
  uint32_t node;
  bool plain;
};

// Safe at any time, even in a signal handler.
const struct lab* own_lab(void);

static inline const struct hicain_network_node* own_node(const struct lab* lab) {
  return &lab->network->nodes[lab->node - 1];
}

static inline uint32_t lab_address(uint32_t node, uint32_t port_index) {
  return 10U << 24 | port_index << 16 | node;
}

static inline uint32_t lab_netmask(const struct lab* lab) {
  return ~0U << (32 - lab->network->prefix_length);
}

// A port of a node. Node 0 is an address of the lab's subnets that nobody has.
struct place {
  uint32_t node;
  uint32_t port_index;
};

// False for an address outside the lab's subnets.
bool find_lab_address(const struct lab* lab, uint32_t address, struct place* place);
// False for an address outside the lab's loopback range.
bool find_loopback_address(const struct lab* lab, uint32_t address, struct place* place);
// The number in "node7", in any letter case. 0 unless the lab has that node.
uint32_t find_node_name(const struct lab* lab, const char* name);

union socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
};

// Copies an address of IPv4 or of IPv6. False for any other.
bool copy_socket_address(const struct sockaddr* address, socklen_t size, union socket_address* copy);
socklen_t socket_address_size(const union socket_address* address);
// False unless it is IPv4, or IPv4 mapped into IPv6.
bool get_ipv4(const union socket_address* address, uint32_t* ipv4);
void set_ipv4(union socket_address* address, uint32_t ipv4);

// Writes "hicain: " and the pieces, up to a NULL, as a line of standard error.
__attribute__((sentinel)) void explain(const char* piece, ...);
// Sets errno and returns -1.
int fail_with(int error);
