/* Every call of libc's that takes a path. Most reach the kernel by ways that a preloaded open() never sees.
 */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "preload/files.h"
#include "preload/next.h"
#include "preload/paths.h"

#define LIST(...) __VA_ARGS__
/* The parameter `path` is redirected. */
#define WRAP(type, name, parameters, arguments) \
  type name parameters;                         \
  EXPORT type name parameters {                 \
    path = REDIRECTED(path);                    \
    return NEXT(name)(LIST arguments);          \
  }

/* Linux has a file for each unused GID's attributes, which fails so. libibverbs relies on that. */
static int opened(int fd, const char* path) {
  if (fd < 0 && errno == ENOENT && may_redirect(path) && strstr(path, "/gid_attrs/")) errno = EINVAL;
  return fd;
}

#define OPEN_OR(...)                                                                          \
  const char* device = device_named(path);                                                    \
  if (device) return (int)with_errno(open_device(device, flags));                             \
  if ((flags & O_ACCMODE) != O_RDONLY && is_read_only(path)) return (int)with_errno(-EACCES); \
  const char* real = REDIRECTED(path);                                                        \
  return opened(__VA_ARGS__, path)

#define WRAP_OPEN(name, checked_name, parameters, arguments)                                            \
  EXPORT int name(parameters const char* path, int flags, ...) {                                        \
    va_list rest;                                                                                       \
    va_start(rest, flags);                                                                              \
    const mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0; \
    va_end(rest);                                                                                       \
    OPEN_OR(NEXT(name)(arguments real, flags, mode));                                                   \
  }                                                                                                     \
  int checked_name(parameters const char* path, int flags);                                             \
  EXPORT int checked_name(parameters const char* path, int flags) {                                     \
    OPEN_OR(NEXT(checked_name)(arguments real, flags));                                                 \
  }

/* clang-format off */
WRAP_OPEN(open, __open_2, , )
WRAP_OPEN(open64, __open64_2, , )
WRAP_OPEN(openat, __openat_2, LIST(int at,), LIST(at,))
WRAP_OPEN(openat64, __openat64_2, LIST(int at,), LIST(at,))

WRAP(FILE*, freopen, (const char* path, const char* mode, FILE* stream), (path, mode, stream))
WRAP(FILE*, freopen64, (const char* path, const char* mode, FILE* stream), (path, mode, stream))
WRAP(DIR*, opendir, (const char* path), (path))
WRAP(int, chdir, (const char* path), (path))
WRAP(int, access, (const char* path, int mode), (path, mode))
WRAP(int, eaccess, (const char* path, int mode), (path, mode))
WRAP(int, euidaccess, (const char* path, int mode), (path, mode))
WRAP(int, faccessat, (int at, const char* path, int mode, int flags), (at, path, mode, flags))
WRAP(int, statfs, (const char* path, struct statfs* status), (path, status))
WRAP(int, statfs64, (const char* path, struct statfs64* status), (path, status))
WRAP(int, statx, (int at, const char* path, int flags, unsigned mask, struct statx* status),
     (at, path, flags, mask, status))
WRAP(ssize_t, readlink, (const char* path, char* text, size_t size), (path, text, size))
WRAP(ssize_t, readlinkat, (int at, const char* path, char* text, size_t size), (at, path, text, size))
WRAP(ssize_t, __readlink_chk, (const char* path, char* text, size_t size, size_t room), (path, text, size, room))
WRAP(ssize_t, __readlinkat_chk, (int at, const char* path, char* text, size_t size, size_t room),
     (at, path, text, size, room))
WRAP(ssize_t, getxattr, (const char* path, const char* name, void* value, size_t size), (path, name, value, size))
WRAP(ssize_t, lgetxattr, (const char* path, const char* name, void* value, size_t size), (path, name, value, size))
WRAP(ssize_t, listxattr, (const char* path, char* names, size_t size), (path, names, size))
WRAP(ssize_t, llistxattr, (const char* path, char* names, size_t size), (path, names, size))

/* Each of these has a twin for large files, whose types differ only in name. `__xstat` and its like are what
 * programs call that were built for glibc before 2.33, such as conda's. */
#define WRAP_TWIN(bits) \
  WRAP(int, scandir##bits, (const char* path, struct dirent##bits*** list, int (*keep)(const struct dirent##bits*), \
                            int (*order)(const struct dirent##bits**, const struct dirent##bits**)), \
       (path, list, keep, order)) \
  WRAP(int, nftw##bits, (const char* path, int (*visit)(const char*, const struct stat##bits*, int, struct FTW*), \
                         int descriptors, int flags), (path, visit, descriptors, flags)) \
  EXPORT FILE* fopen##bits(const char* path, const char* mode) { \
    if (is_read_only(path) && strpbrk(mode, "wa+")) return errno = EACCES, NULL; \
    path = REDIRECTED(path); \
    return NEXT(fopen##bits)(path, mode); \
  } \
  WRAP(int, stat##bits, (const char* path, struct stat##bits* status), (path, status)) \
  WRAP(int, lstat##bits, (const char* path, struct stat##bits* status), (path, status)) \
  WRAP(int, fstatat##bits, (int at, const char* path, struct stat##bits* status, int flags), \
       (at, path, status, flags)) \
  EXPORT int fstat##bits(int fd, struct stat##bits* status) { \
    const int result = NEXT(fstat##bits)(fd, status); \
    if (result == 0) disguise(fd, &status->st_mode, &status->st_rdev); \
    return result; \
  } \
  OLD_STAT(__xstat##bits, (int version, const char* path, struct stat##bits* status), stat##bits(path, status)) \
  OLD_STAT(__lxstat##bits, (int version, const char* path, struct stat##bits* status), lstat##bits(path, status)) \
  OLD_STAT(__fxstat##bits, (int version, int fd, struct stat##bits* status), fstat##bits(fd, status)) \
  OLD_STAT(__fxstatat##bits, (int version, int at, const char* path, struct stat##bits* status, int flags), \
           fstatat##bits(at, path, status, flags)) \
  EXPORT int glob##bits(const char* pattern, int flags, int (*on_error)(const char*, int), glob##bits##_t* found) { \
    if (!may_redirect(pattern)) return NEXT(glob##bits)(pattern, flags, on_error, found); \
    const int result = NEXT(glob##bits)(REDIRECTED(pattern), flags, on_error, found); \
    char** paths = result == 0 ? found->gl_pathv + (flags & GLOB_DOOFFS ? found->gl_offs : 0) : NULL; \
    while (paths && *paths) unredirect(*paths++); \
    return result; \
  }

#define OLD_STAT(name, parameters, call) \
  int name parameters; \
  EXPORT int name parameters { \
    (void)version; \
    return call; \
  }
/* clang-format on */

/* rdma-core checks that it has opened the character device that it was told of. */
static void disguise(int fd, mode_t* mode, dev_t* device) {
  const struct file* file = file_of(fd);

  if (!file) return;
  *mode = (file->kind == FILE_NETLINK ? S_IFSOCK : S_IFCHR) | DEFFILEMODE;
  *device = file->device;
}

WRAP_TWIN()
WRAP_TWIN(64)

/* Before glibc 2.36, dlsym finds the oldest realpath, which needs a buffer. */
EXPORT char* realpath(const char* path, char* resolved) {
  const char* real = REDIRECTED(path);
  char* result = resolved ? NEXT(realpath)(real, resolved) : NEXT(canonicalize_file_name)(real);

  return real == path ? result : unredirect(result);
}

char* __realpath_chk(const char* path, char* resolved, size_t room);
EXPORT char* __realpath_chk(const char* path, char* resolved, size_t room) {
  return room >= PATH_MAX ? realpath(path, resolved) : NEXT(__realpath_chk)(path, resolved, room);
}

EXPORT char* canonicalize_file_name(const char* path) {
  return realpath(path, NULL);
}
