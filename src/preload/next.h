/* How the library takes the place of libc's functions, and reaches those that it hides. */
#pragma once

#include <dlfcn.h>
#include <errno.h>

#define EXPORT __attribute__((visibility("default")))

/* It works before any constructor has run. */
#define NEXT(name)                                    \
  ({                                                  \
    static void* next_known;                          \
    (__typeof__(&name))find_next(&next_known, #name); \
  })

static inline void* find_next(void** known, const char* name) {
  void* function = __atomic_load_n(known, __ATOMIC_RELAXED);

  if (!function) __atomic_store_n(known, function = dlsym(RTLD_NEXT, name), __ATOMIC_RELAXED);
  return function;
}

/* Turns a result with a negative errno into libc's. */
static inline long with_errno(long result) {
  if (result >= 0) return result;
  errno = (int)-result;
  return -1;
}
