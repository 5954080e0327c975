/* Which of the process's descriptors stand for the node's devices, and which are the library's own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_DESCRIPTORS = 1 << 16 };

enum file_kind { FILE_NONE, FILE_VERBS, FILE_CM, FILE_MAD, FILE_NETLINK, FILE_HIDDEN };

struct file {
  enum file_kind kind;
  uint32_t device;
  uint64_t number; /* the daemon's */
  union {
    struct verbs* verbs;
    long reader; /* of rdma_cm: the thread that last asked for an event */
    int* holder; /* where a hidden descriptor's number is kept */
  };
};

extern struct file* file_table; /* null until there is any */

/* Null for the program's ordinary descriptors. */
static inline struct file* entry_of(int fd) {
  struct file* table = __atomic_load_n(&file_table, __ATOMIC_ACQUIRE);

  return table && (unsigned)fd < MAX_DESCRIPTORS && table[fd].kind != FILE_NONE ? &table[fd] : 0;
}

static inline struct file* file_of(int fd) {
  struct file* file = entry_of(fd);

  return file && file->kind != FILE_HIDDEN ? file : 0;
}

/* `name` is one in /dev/infiniband, and `flags` are open()'s. Returns a descriptor or a negative errno. */
long open_device(const char* name, int flags);
/* These return a negative errno on failure. They wait as the device would. */
long read_device(int fd, void* bytes, uint64_t size, int flags);
long write_device(int fd, const void* bytes, uint64_t size);

/* Takes over a descriptor, which the program's calls then cannot close. `holder` follows it if it must move.
 */
long hide(int fd, int* holder);
void close_hidden(int fd);
void files_after_fork(void);
