// Each message from the child is one byte with descriptors, or the text of its failure.
#include "lab/errand.h"

#include <csignal>

#include "lab/sockets.h"

namespace hicain::lab {
namespace {

constexpr std::array<uint8_t, 1> kFine{};

}  // namespace

void Errand::Parent::hand_over(std::initializer_list<int> descriptors) const {
  if (runtime::send_with_fds(socket_, kFine, descriptors) < 0) throw_errno("cannot pass on a descriptor");
}

void Errand::Parent::await_go_ahead() const {
  uint8_t byte = 0;
  if (TEMP_FAILURE_RETRY(read(socket_, &byte, 1)) != 1) _exit(1);
}

Errand::Errand(const std::function<void(const Parent&)>& work) {
  std::signal(SIGCHLD, SIG_DFL);
  SocketPair sockets = make_socket_pair(SOCK_SEQPACKET);
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start a process");
  if (pid == 0) {
    sockets.ours = {};
    try {
      work(Parent(sockets.theirs.get()));
    } catch (const std::exception& error) {
      const std::string_view message = error.what();
      send(sockets.theirs.get(), message.data(), message.size(), MSG_NOSIGNAL);
    }
    _exit(0);
  }
  socket_ = std::move(sockets.ours);
  child_.emplace(pid);
}

Errand::~Errand() {
  child_->signal(SIGKILL);
  child_->reap();
}

std::vector<runtime::Fd> Errand::receive(size_t count) {
  std::array<uint8_t, 4096> text{};
  std::vector<runtime::Fd> descriptors;
  const ssize_t size = TEMP_FAILURE_RETRY(runtime::receive_with_fds(socket_.get(), text, descriptors));
  if (size <= 0) throw std::runtime_error("the process that sets up the nodes was killed");
  if (text[0] != kFine[0]) throw std::runtime_error(std::string(text.begin(), text.begin() + size));
  if (descriptors.size() != count) throw_errno("cannot hold the nodes' descriptors", EMFILE);
  return descriptors;
}

void Errand::go_ahead() {
  runtime::send_with_fds(socket_.get(), kFine);
}

}  // namespace hicain::lab
