/* What both examples do once they have a port and a way to reach the peer: connect two reliable queue pairs,
 * and send one message each way.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { PATIENCE_SECONDS = 10 };

struct conversation {
  bool is_server;
  struct ibv_context* context;
  struct ibv_gid_entry gid; /* its port is the one to use */

  /* Swaps some bytes with the peer, outside the connection. */
  void (*exchange)(void* channel, const void* ours, void* theirs, size_t size);
  void* channel;
};

/* These end the program on any failure. */
void converse(const struct conversation* conversation);

/* Verbs that make something return NULL and set errno. The others return the error. */
void* made(void* object, const char* verb);
void check(int error, const char* verb);
