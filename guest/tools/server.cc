// The agent's loop: frames from virtio-serial, the commands' streams, and ended children.
#include "tools/server.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <deque>
#include <iostream>
#include <map>

#include "lab/errors.h"
#include "lab/files.h"
#include "lab/signals.h"
#include "tools/command.h"

namespace hicain::agent {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using lab::FrameType;

constexpr auto kHangUpGrace = 1s;

fs::path find_port() {
  const fs::path ports = "/sys/class/virtio-ports";
  if (!fs::exists(ports)) run_checked({"modprobe", "--all", "virtio_pci", "virtio_console"});
  fs::path device;
  lab::wait_until(60s, [&] {
    for (const fs::path& port : fs::directory_iterator(ports)) {
      if (lab::read_text(port / "name") == lab::kAgentPortName) device = "/dev" / port.filename();
    }
    return !device.empty();
  });
  if (device.empty()) throw std::runtime_error("this VM has no virtio-serial port for the agent");
  return device;
}

runtime::Fd connect_to_host(const fs::path& device) {
  runtime::Fd port(open(device.c_str(), O_RDWR | O_CLOEXEC));
  if (!port) lab::throw_errno("cannot open " + device.string());
  pollfd state{.fd = port.get(), .events = POLLOUT};
  while (!lab::wait_until(1h, [&] { return poll(&state, 1, 0) > 0 && (state.revents & POLLHUP) == 0; })) {
  }
  return port;
}

class Server {
 public:
  explicit Server(const NodeSettings& settings) : settings_(settings) {}

  // Returns when the host disconnects.
  void converse(runtime::Fd port, const std::string& problem) {
    lab::FrameChannel host(std::move(port));
    host.send(FrameType::kHello, 0, problem);
    for (bool connected = true; connected;) {
      host.flush();
      lab::Poller poller;
      for (auto& [id, command] : commands_) command.watch(poller);
      poller.watch(children_.fd(), POLLIN, [this] { reap(); });
      poller.watch(host.fd(), host.events(), [&] { connected = read_frames(host); });
      poller.wait(abandoned_.empty() ? std::nullopt : std::optional(100ms));
      std::erase_if(commands_, [](const auto& entry) { return entry.second.finished(); });
      kill_abandoned();
    }
    while (!commands_.empty()) hang_up(commands_.begin()->first);
  }

 private:
  struct Abandoned {
    pid_t group;
    Clock::time_point deadline;
  };

  bool read_frames(lab::FrameChannel& host) {
    try {
      const bool connected = host.transfer();
      while (const auto frame = host.receive()) dispatch(*frame, host);
      return connected;
    } catch (const lab::ProtocolError& error) {
      std::cerr << "hicain-agent: " << error.what() << '\n';
      return false;
    }
  }

  void dispatch(const lab::Frame& frame, lab::FrameChannel& host) {
    if (frame.type == FrameType::kStart) {
      start(frame, host);
    } else if (const auto found = commands_.find(frame.command); found == commands_.end()) {
      return;
    } else if (frame.type == FrameType::kHangUp) {
      hang_up(frame.command);
    } else {
      found->second.handle(frame);
    }
  }

  void start(const lab::Frame& frame, lab::FrameChannel& host) {
    try {
      commands_.try_emplace(frame.command, frame.command, lab::decode_command_spec(frame.payload), settings_,
                            host);
    } catch (const std::exception& error) {
      host.send(FrameType::kErrorOutput, frame.command, std::string("hicain: ") + error.what() + '\n');
      host.send(FrameType::kExit, frame.command, lab::pack<std::int32_t>(lab::kLabFailureStatus));
    }
  }

  void hang_up(std::uint32_t id) {
    const Command& command = commands_.at(id);
    if (!command.finished()) {
      command.signal(SIGHUP);
      abandoned_.push_back({command.pid(), Clock::now() + kHangUpGrace});
    }
    commands_.erase(id);
  }

  void kill_abandoned() {
    for (; !abandoned_.empty() && abandoned_.front().deadline < Clock::now(); abandoned_.pop_front()) {
      kill(-abandoned_.front().group, SIGKILL);
    }
  }

  void reap() {
    while (children_.take()) {
    }
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      for (auto& [id, command] : commands_) {
        if (command.pid() == pid) command.exited(lab::shell_status(status));
      }
    }
  }

  const NodeSettings& settings_;
  lab::SignalReader children_{SIGCHLD};
  std::map<std::uint32_t, Command> commands_;
  std::deque<Abandoned> abandoned_;
};

}  // namespace

void serve(const NodeSettings& settings, const std::string& problem) {
  std::signal(SIGPIPE, SIG_IGN);
  const fs::path device = find_port();
  Server server(settings);
  for (;;) server.converse(connect_to_host(device), problem);
}

}  // namespace hicain::agent
