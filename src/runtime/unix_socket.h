// UNIX sockets at paths of any length, and messages that carry descriptors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "runtime/fd.h"

namespace hicain::runtime {

// `type` is as for socket(2), so it may include SOCK_NONBLOCK. The error is an errno value.
tl::expected<Fd, int> connect_unix(const std::filesystem::path& path, int type);
tl::expected<Fd, int> bind_unix(const std::filesystem::path& path, int type);
tl::expected<Fd, int> listen_unix(const std::filesystem::path& path, int type);

// These return what sendmsg and recvmsg do. Descriptors past the first few of a message are closed.
ssize_t send_with_fds(int socket, std::span<const uint8_t> bytes, std::span<const int> fds = {});
ssize_t receive_with_fds(int socket, std::span<uint8_t> buffer, std::vector<Fd>& fds);

// Whether the peer will send nothing more. What it has sent may still be waiting.
bool hung_up(int socket);

}  // namespace hicain::runtime
