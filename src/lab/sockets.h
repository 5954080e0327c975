// Stream sockets between the processes of a lab.
#pragma once

#include <sys/socket.h>

#include <array>

#include "lab/errors.h"
#include "runtime/unix_socket.h"

namespace hicain::lab {

inline runtime::Fd connect_stream(const std::filesystem::path& path) {
  auto socket = runtime::connect_unix(path, SOCK_STREAM | SOCK_NONBLOCK);
  if (!socket) throw_errno("cannot connect to " + path.string(), socket.error());
  return std::move(*socket);
}

inline runtime::Fd listen_stream(const std::filesystem::path& path) {
  auto socket = runtime::listen_unix(path, SOCK_STREAM | SOCK_NONBLOCK);
  if (!socket) throw_errno("cannot listen on " + path.string(), socket.error());
  return std::move(*socket);
}

inline runtime::Fd accept_stream(const runtime::Fd& listener) {
  return runtime::Fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
}

struct SocketPair {
  runtime::Fd ours;
  runtime::Fd theirs;
};

inline SocketPair make_socket_pair(int type = SOCK_STREAM) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) throw_errno("cannot make a socket");
  return {runtime::Fd(ends[0]), runtime::Fd(ends[1])};
}

}  // namespace hicain::lab
