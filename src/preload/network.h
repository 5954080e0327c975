// What the plain tier makes of the calls that the library also serves for its own descriptors. Each takes
// the place of libc's function.
#pragma once

#include <sys/socket.h>

int network_bind(int fd, const struct sockaddr* address, socklen_t size);
int network_getsockname(int fd, struct sockaddr* address, socklen_t* size);
int network_setsockopt(int fd, int level, int name, const void* value, socklen_t size);
int network_ioctl(int fd, unsigned long request, void* argument);
ssize_t network_write(int fd, const void* bytes, size_t count);
ssize_t network_sendto(int fd, const void* bytes, size_t count, int flags, const struct sockaddr* address,
                       socklen_t size);
ssize_t network_sendmsg(int fd, const struct msghdr* message, int flags);
ssize_t network_recvfrom(int fd, void* bytes, size_t count, int flags, struct sockaddr* address,
                         socklen_t* size);
ssize_t network_recvmsg(int fd, struct msghdr* message, int flags);
