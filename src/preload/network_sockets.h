// The plain tier's translation between a node's addresses and the lab's loopback range.
#pragma once

#include "preload/network_lab.h"

enum route {
  ROUTE_UNCHANGED,  // it is not for the lab
  ROUTE_CHANGED,    // use the new address
  ROUTE_CUT,        // the same, but a link on the way is down
  ROUTE_REFUSED,    // see errno
};

// To bind or send, Linux takes an address with no family for IPv4. Returns `address`, or `copy` with that
// family.
const struct sockaddr* with_family(int fd, const struct sockaddr* address, socklen_t size,
                                   struct sockaddr_in* copy);

// Also binds the socket to the node, if it is not bound yet.
enum route route_to(int fd, const struct sockaddr* address, socklen_t size, union socket_address* routed);

// Turns the kernel's address of a peer into the lab's. It has `size` bytes, of which `room` were stored.
void show_peer(int fd, struct sockaddr* address, socklen_t room, socklen_t size);

// The ends of a connection between two nodes whose path is cut. False for any other descriptor.
bool find_cut_connection(int fd, struct hicain_cut_connection* connection);

// -1 if the descriptor has no such option.
int socket_option(int fd, int level, int name);
void set_socket_option(int fd, int level, int name, int value);
