/* Memory, locks, and the words that memory checkers need from us. */
#include "preload/system.h"

#include <sys/mman.h>

#include "preload/next.h"

extern struct next __start_next_functions[] __attribute__((visibility("hidden")));
extern struct next __stop_next_functions[] __attribute__((visibility("hidden")));

__attribute__((constructor)) static void find_all_next(void) {
  for (struct next* next = __start_next_functions; next < __stop_next_functions; next++)
    if (!find_next(next)) dlerror();
}

long raw_result(long result) {
  return result == -1 ? -errno : result;
}

/* ThreadSanitizer must see mappings come and go, or it would mistake whatever takes their place. */
void* map_memory(size_t size, int fd, uint64_t offset) {
  const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);

  return memory == MAP_FAILED ? NULL : memory;
}

void unmap_memory(void* memory, size_t size) {
  if (memory) munmap(memory, size);
}

bool touch_memory(uint64_t address, uint64_t size, bool for_writing) {
  const int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  const uint64_t start = address & ~(uint64_t)(PAGE - 1);

  if (address + size < address) return false;
  if (RAW(madvise, start, address + size - start, advice) == 0) return true;
  /* Linux before 5.14 knows no such advice, and can only say whether the range is mapped. */
  return RAW(madvise, 0L, 0L, advice) != 0 && RAW(msync, start, address + size - start, MS_ASYNC) == 0;
}

bool try_lock(int* word) {
  return !__atomic_exchange_n(word, 1, __ATOMIC_ACQUIRE);
}

void lock(int* word) {
  while (!try_lock(word)) RAW(sched_yield);
}

void unlock(int* word) {
  __atomic_store_n(word, 0, __ATOMIC_RELEASE);
}

/* Valgrind knows this run of instructions, which does nothing on a processor. */
static uint64_t ask_valgrind(uint64_t request, uint64_t first, uint64_t second) {
  uint64_t answer = 0;
#ifdef __x86_64__
  const uint64_t words[6] = {request, first, second};

  __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                   : "+d"(answer)
                   : "a"(words)
                   : "cc", "memory");
#endif
  return answer;
}

void tell_valgrind_of_write(uint64_t address, uint64_t size) {
  enum { MAKE_MEM_DEFINED_IF_ADDRESSABLE = ('M' << 24 | 'C' << 16) + 11 };

  if (size) ask_valgrind(MAKE_MEM_DEFINED_IF_ADDRESSABLE, address, size);
}

bool runs_under_valgrind(void) {
  enum { RUNNING_ON_VALGRIND = 0x1001 };

  return ask_valgrind(RUNNING_ON_VALGRIND, 0, 0) != 0;
}

/* AddressSanitizer would refuse to start behind another library. We define none of its allocator's calls. */
EXPORT const char* __asan_default_options(void);
EXPORT const char* __asan_default_options(void) {
  return "verify_asan_link_order=0";
}
