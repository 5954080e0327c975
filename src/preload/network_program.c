// Reads a program's headers as the kernel and the dynamic linker will. It allocates nothing, since its caller
// may be a child of vfork.
#include "preload/network_program.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SCRIPT_LINE_SIZE = 256, MAX_SCRIPT_DEPTH = 5, MAX_SEGMENTS = 128 };

static bool read_at(int fd, void* bytes, size_t size, uint64_t offset) {
  return syscall(SYS_pread64, fd, bytes, size, offset) == (long)size;
}

static const char* last_part(const char* path) {
  const char* slash = strrchr(path, '/');
  return slash == NULL ? path : slash + 1;
}

bool is_loader(const char* path) {
  const char* name = last_part(path);
  return strcmp(name, "ld.so") == 0 || strcmp(name, "ld-linux-x86-64.so.2") == 0 ||
         (strstr(path, "/valgrind/") != NULL && strstr(name, "-amd64-linux") != NULL);
}

// ldconfig, which build tools and Python ask about libraries, opens no socket.
static bool is_harmless_static(const char* path) {
  return is_loader(path) || strncmp(last_part(path), "ldconfig", 8) == 0;
}

static bool has_go_note(int fd, const Elf64_Phdr* segment) {
  struct {
    Elf64_Nhdr header;
    char name[4];
  } note;
  for (uint64_t at = 0;
       at + sizeof note <= segment->p_filesz && read_at(fd, &note, sizeof note, segment->p_offset + at);
       at +=
       sizeof note.header + ((note.header.n_namesz + 3UL) & ~3UL) + ((note.header.n_descsz + 3UL) & ~3UL)) {
    if (note.header.n_namesz == 4 && memcmp(note.name, "Go\0", 4) == 0) return true;
  }
  return false;
}

static const char* why_elf_escapes(const char* path, int fd, const Elf64_Ehdr* header) {
  if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
    return "it is not built for x86-64";
  char linker[SCRIPT_LINE_SIZE] = "";
  for (unsigned i = 0; i < header->e_phnum && i < MAX_SEGMENTS; ++i) {
    Elf64_Phdr segment;
    if (!read_at(fd, &segment, sizeof segment, header->e_phoff + i * sizeof segment)) return NULL;
    if (segment.p_type == PT_NOTE && has_go_note(fd, &segment))
      return "Go programs make their own system calls";
    if (segment.p_type == PT_INTERP)
      read_at(fd, linker, segment.p_filesz < sizeof linker ? segment.p_filesz : sizeof linker - 1,
              segment.p_offset);
  }
  if (linker[0] == '\0') return is_harmless_static(path) ? NULL : "it is linked statically";
  return strstr(linker, "ld-musl") != NULL ? "it uses musl and not glibc" : NULL;
}

// The dynamic linker ignores LD_PRELOAD in a program that gains privileges.
static const char* why_privileged(const char* path, const struct stat* status) {
  if (((status->st_mode & S_ISUID) ? status->st_uid : geteuid()) != getuid())
    return "it runs as another user (setuid)";
  if (((status->st_mode & S_ISGID) ? status->st_gid : getegid()) != getgid())
    return "it runs as another group (setgid)";
  if (getuid() != 0 && syscall(SYS_getxattr, path, "security.capability", NULL, 0) > 0)
    return "it has file capabilities";
  return NULL;
}

static const char* judge(const char* path, int depth) {
  struct stat status = {0};
  if (depth > MAX_SCRIPT_DEPTH || syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 ||
      !S_ISREG(status.st_mode) || (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) {
    return NULL;
  }
  const int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return "it cannot be read";
  union {
    Elf64_Ehdr elf;
    char line[SCRIPT_LINE_SIZE + 1];
  } start = {.line = {0}};
  syscall(SYS_pread64, fd, &start, SCRIPT_LINE_SIZE, 0);
  const char* reason = NULL;
  if (memcmp(start.elf.e_ident, ELFMAG, SELFMAG) == 0) {
    reason = why_privileged(path, &status);
    if (reason == NULL) reason = why_elf_escapes(path, fd, &start.elf);
  } else if (memcmp(start.line, "#!", 2) == 0) {
    char* interpreter = start.line + 2 + strspn(start.line + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    if (judge(interpreter, depth + 1) != NULL)
      reason = "its interpreter is static, privileged or not for glibc";
  }
  syscall(SYS_close, fd);
  return reason;
}

const char* why_program_escapes(const char* path) {
  return judge(path, 0);
}
