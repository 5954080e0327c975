/* The library's own needs of the system. They go round libc's functions and malloc, so that sanitizers have
 * nothing to say about them, threads are not cancelled in them, and they are safe after fork. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096 };

/* A system call whose failure is a negative errno. */
#define RAW(name, ...) raw_result(syscall(SYS_##name, ##__VA_ARGS__))
long raw_result(long result);

/* Zeros, if `fd` is -1. Null on failure. */
void* map_memory(size_t size, int fd, uint64_t offset);
void unmap_memory(void* memory, size_t size);
/* Faults the pages in, as pinning them would. False if the program may not use them so. */
bool touch_memory(uint64_t address, uint64_t size, bool for_writing);

void lock(int* word);
bool try_lock(int* word);
void unlock(int* word);

/* Valgrind cannot see the daemon write. */
void tell_valgrind_of_write(uint64_t address, uint64_t size);
bool runs_under_valgrind(void);
