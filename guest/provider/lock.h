/* The lock of a queue. It makes no call unless it is contended, and uses no locked instruction unless another
 * thread could contend. */
#pragma once

#include <sched.h>
#include <sys/single_threaded.h>

#include <hicain/guest_ring.h>

struct hicain_lock {
  int held;
  bool one_thread; /* the application has promised so */
};

HICAIN_INLINE void hicain_lock(struct hicain_lock* lock) {
  if (lock->one_thread || __libc_single_threaded) {
    lock->held = 1; /* the holder may yet start a thread */
    return;
  }
  /* A guest often has one CPU, where the holder cannot finish while we spin. */
  while (__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)) sched_yield();
}

HICAIN_INLINE void hicain_unlock(struct hicain_lock* lock) {
  __atomic_store_n(&lock->held, 0, __ATOMIC_RELEASE);
}
