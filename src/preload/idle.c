/* What a thread does when it finds a CQ empty. Completions come from the daemon, which needs a core too. */
#include <linux/futex.h>
#include <poll.h>
#include <time.h>

#include "preload/system.h"
#include "preload/verbs.h"

enum {
  LONGEST_ROUND = 64, /* of the CQs that a thread polls in turn */
  ROUNDS_PER_CHECK = 1024,
  /* Nanoseconds. A yield that takes so long gave the core to a thread that does not give it back. */
  LATE_YIELD = 500 * 1000,
  /* Beside such a thread it is better to sleep, since a wake-up preempts it. This is for how long. */
  SHY_TIME = 50 * 1000 * 1000,
  /* A thread that comes back later than this has other work, and is not made to sleep. */
  TIGHT_LOOP = 20 * 1000,
  LONGEST_NAP = 200 * 1000,
};

static __thread struct {
  const struct cq* first_empty; /* of this round */
  unsigned empty_polls;
  unsigned rounds;
  int64_t shy_until;
  int64_t left_at;
} thread;

static int64_t now(void) {
  struct timespec time;

  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool daemon_has_gone(const struct verbs* verbs) {
  struct pollfd bell = {.fd = verbs->bell};

  return RAW(ppoll, &bell, 1L, &(struct timespec){0}, NULL, 0L) > 0;
}

static void nap(struct verbs* verbs, struct cq* cq) {
  uint32_t* word = &verbs->shared->awaits_completion;

  __atomic_store_n(word, 1, __ATOMIC_SEQ_CST);
  lock(&cq->ring.lock); /* against a resize */
  const struct hicain_host_ring* ring = cq->ring.header;
  const bool is_empty = ring && __atomic_load_n(&ring->producer, __ATOMIC_SEQ_CST) == ring->consumer;
  unlock(&cq->ring.lock);
  if (is_empty) RAW(futex, word, FUTEX_WAIT, 1, &(struct timespec){0, LONGEST_NAP}, NULL, 0);
}

void after_fruitful_poll(void) {
  thread.empty_polls = 0;
}

bool after_empty_poll(struct verbs* verbs, struct cq* cq) {
  if (thread.empty_polls++ == 0) {
    thread.first_empty = cq;
    return true;
  }
  if (cq != thread.first_empty && thread.empty_polls < LONGEST_ROUND) return true;
  thread.first_empty = cq;
  thread.empty_polls = 1;

  const int program_errno = errno;
  const int64_t start = now();
  if (start >= thread.shy_until) {
    RAW(sched_yield);
    thread.left_at = now();
    if (thread.left_at - start >= LATE_YIELD) thread.shy_until = thread.left_at + SHY_TIME;
  } else {
    if (start - thread.left_at < TIGHT_LOOP) nap(verbs, cq);
    thread.left_at = now();
  }
  const bool gone = ++thread.rounds % ROUNDS_PER_CHECK == 0 && daemon_has_gone(verbs);
  errno = program_errno;
  return !gone;
}
