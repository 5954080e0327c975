// The system calls behind UNIX sockets.
#include "runtime/unix_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace hicain::runtime {
namespace {

constexpr size_t kMaxFds = 4;

struct alignas(cmsghdr) ControlBuffer {
  std::array<uint8_t, CMSG_SPACE(kMaxFds * sizeof(int))> bytes{};
};

// `attach` is bind or connect. A path too long for an address is reached through its open directory.
tl::expected<Fd, int> open_socket(const std::filesystem::path& path, int type, decltype(::bind)* attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  Fd directory;
  if (name.size() >= sizeof address.sun_path) {
    directory = Fd(::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!directory) return tl::make_unexpected(errno);
    name = "/proc/self/fd/" + std::to_string(directory.get()) + "/" + path.filename().string();
    if (name.size() >= sizeof address.sun_path) return tl::make_unexpected(ENAMETOOLONG);
  }
  name.copy(address.sun_path, name.size());
  Fd socket(::socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return tl::make_unexpected(errno);
  }
  return socket;
}

}  // namespace

tl::expected<Fd, int> connect_unix(const std::filesystem::path& path, int type) {
  return open_socket(path, type, [](int fd, const sockaddr* address, socklen_t size) noexcept {
    return ::connect(fd, address, size);
  });
}

tl::expected<Fd, int> bind_unix(const std::filesystem::path& path, int type) {
  return open_socket(path, type, ::bind);
}

tl::expected<Fd, int> listen_unix(const std::filesystem::path& path, int type) {
  auto socket = bind_unix(path, type);
  if (socket && ::listen(socket->get(), SOMAXCONN) != 0) return tl::make_unexpected(errno);
  return socket;
}

ssize_t send_with_fds(int socket, std::span<const uint8_t> bytes, std::span<const int> fds) {
  iovec data{.iov_base = const_cast<uint8_t*>(bytes.data()), .iov_len = bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  ControlBuffer control;
  fds = fds.first(std::min(fds.size(), kMaxFds));
  if (!fds.empty()) {
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
  }
  return ::sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t receive_with_fds(int socket, std::span<uint8_t> buffer, std::vector<Fd>& fds) {
  iovec data{.iov_base = buffer.data(), .iov_len = buffer.size()};
  ControlBuffer control;
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  const ssize_t size = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* header = size < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return size;
}

bool hung_up(int socket) {
  pollfd state{.fd = socket, .events = POLLRDHUP};
  return ::poll(&state, 1, 0) > 0;
}

}  // namespace hicain::runtime
