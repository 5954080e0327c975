/* Which paths lead to the node's own files, in place of the machine's. */
#pragma once

#include <alloca.h>
#include <limits.h>
#include <stdbool.h>

/* Threads with small stacks open files too, so only a path of ours gets a buffer. */
#define REDIRECTED(path) (may_redirect(path) ? redirect(path, alloca(PATH_MAX)) : (path))

bool may_redirect(const char* path);
/* The daemon's files, which not even root may write. */
bool is_read_only(const char* path);
/* Returns the path to use, which is `path` or lies in `buffer`. */
const char* redirect(const char* path, char* buffer);
/* Turns a path in the node's folder back into the one that programs know, in place. */
char* unredirect(char* path);
/* The name of a file in /dev/infiniband, or null. */
const char* device_named(const char* path);
