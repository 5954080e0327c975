// Starts a command in a session of its own and moves its bytes within the host's credit.
#include "tools/command.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "lab/addresses.h"
#include "lab/errors.h"
#include "lab/node_queries.h"
#include "lab/signals.h"
#include "tools/shares.h"

namespace hicain::agent {
namespace {

using lab::FrameType;

constexpr int kStartingFd = 3;
// More than a pipe holds, so a background process that keeps writing cannot keep the command open.
constexpr std::size_t kMaxDrainBytes = 2UL * 1024 * 1024;

winsize window(lab::TerminalSize size) {
  return {.ws_row = size.rows, .ws_col = size.columns};
}

struct Stream {
  runtime::Fd ours;
  runtime::Fd theirs;
};

Stream open_terminal(lab::TerminalSize size) {
  int master = -1;
  int slave = -1;
  const winsize dimensions = window(size);
  if (openpty(&master, &slave, nullptr, nullptr, &dimensions) != 0)
    lab::throw_errno("cannot open a terminal");
  return {runtime::Fd(master), runtime::Fd(slave)};
}

Stream duplicate(const Stream& stream) {
  return {runtime::Fd(dup(stream.ours.get())), runtime::Fd(dup(stream.theirs.get()))};
}

Stream input_pipe() {
  lab::Pipe pipe = lab::make_pipe();
  return {std::move(pipe.write_end), std::move(pipe.read_end)};
}

Stream output_pipe() {
  lab::Pipe pipe = lab::make_pipe();
  return {std::move(pipe.read_end), std::move(pipe.write_end)};
}

runtime::Fd never_blocking(runtime::Fd fd) {
  fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  return fd;
}

[[noreturn]] void become(const lab::CommandSpec& spec, const NodeSettings& settings) {
  close_range(kStartingFd + 1, ~0U, 0);
  fcntl(kStartingFd, F_SETFD, FD_CLOEXEC);
  std::signal(SIGPIPE, SIG_DFL);
  setsid();
  if (spec.terminal.output) ioctl(STDOUT_FILENO, TIOCSCTTY, 0);
  // The caller's terminal is not raw in this case, and adds the carriage returns itself.
  if (termios mode{}; !spec.terminal.input && tcgetattr(STDOUT_FILENO, &mode) == 0) {
    mode.c_oflag &= ~OPOST;
    tcsetattr(STDOUT_FILENO, TCSANOW, &mode);
  }
  try {
    if (spec.share.tag.empty()) {
      std::filesystem::create_directories(spec.directory);
    } else {
      attach_share(spec.share);
    }
    if (chdir(spec.directory.c_str()) != 0) lab::throw_errno("cannot enter " + spec.directory);
  } catch (const std::exception& error) {
    dprintf(STDERR_FILENO, "hicain: %s: %s\n", lab::node_name(settings.node).c_str(), error.what());
    _exit(lab::kLabFailureStatus);
  }
  setenv("PWD", spec.directory.c_str(), 1);
  setenv("TERM", spec.terminal_type.empty() ? "dumb" : spec.terminal_type.c_str(), 1);
  if (const auto index = lab::find_gid_index(settings.device(), lab::node_address(settings.node))) {
    setenv("HICAIN_GID_INDEX", std::to_string(*index).c_str(), 1);
  }
  lab::execute(spec.arguments);
}

}  // namespace

Command::Command(std::uint32_t id, const lab::CommandSpec& spec, const NodeSettings& settings,
                 lab::FrameChannel& host)
    : id_(id), host_(host) {
  Stream terminal = spec.terminal.output ? open_terminal(spec.terminal.size) : Stream{};
  Stream input = spec.terminal.input ? duplicate(terminal) : input_pipe();
  Stream output = spec.terminal.output ? duplicate(terminal) : output_pipe();
  Stream error = spec.terminal.error ? Stream{.theirs = duplicate(terminal).theirs} : output_pipe();
  Stream starting = output_pipe();

  pid_ = fork();
  if (pid_ < 0) lab::throw_errno("cannot start a process");
  if (pid_ == 0) {
    lab::install_descriptors(
        {input.theirs.get(), output.theirs.get(), error.theirs.get(), starting.theirs.get()});
    become(spec, settings);
  }
  terminal_ = std::move(terminal.ours);
  starting_ = std::move(starting.ours);
  input_ = never_blocking(std::move(input.ours));
  output_ = never_blocking(std::move(output.ours));
  error_ = never_blocking(std::move(error.ours));
}

void Command::watch(lab::Poller& poller) {
  if (starting_) poller.watch(starting_.get(), POLLIN, [this] { report_start(); });
  if (input_ && !pending_input_.empty()) poller.watch(input_.get(), POLLOUT, [this] { write_input(); });
  if (credit_ == 0) return;
  if (error_) poller.watch(error_.get(), POLLIN, [this] { read_output(error_, FrameType::kErrorOutput); });
  if (output_) poller.watch(output_.get(), POLLIN, [this] { read_output(output_, FrameType::kOutput); });
}

void Command::handle(const lab::Frame& frame) {
  switch (frame.type) {
    case FrameType::kInput:
      pending_input_ += frame.payload;
      write_input();
      break;
    case FrameType::kInputEnd:
      input_ended_ = true;
      write_input();
      break;
    case FrameType::kCredit:
      credit_ += lab::unpack<std::uint32_t>(frame.payload);
      finish_once_drained();
      break;
    case FrameType::kSignal:
      // Once it has exited, silence lets a caller that cannot write its output give up.
      if (status_) break;
      last_signal_ = lab::unpack<std::int32_t>(frame.payload);
      signal(*last_signal_);
      host_.send(FrameType::kSignalDelivered, id_);
      break;
    case FrameType::kResize: {
      const winsize dimensions = window(lab::unpack<lab::TerminalSize>(frame.payload));
      ioctl(terminal_.get(), TIOCSWINSZ, &dimensions);
      break;
    }
    default: break;
  }
}

void Command::exited(int status) {
  status_ = status;
  finish_once_drained();
}

void Command::signal(int number) const {
  // Just after fork the child does not lead its group yet.
  if (kill(-pid_, number) != 0 && !status_) kill(pid_, number);
}

void Command::report_start() {
  starting_ = {};
  host_.send(FrameType::kStarted, id_);
}

void Command::write_input() {
  if (input_ && !pending_input_.empty()) {
    const ssize_t count = write(input_.get(), pending_input_.data(), pending_input_.size());
    if (count > 0) {
      pending_input_.erase(0, count);
      host_.send(FrameType::kCredit, id_, lab::pack(static_cast<std::uint32_t>(count)));
    } else if (errno != EAGAIN || (terminal_ && !output_)) {
      input_ = {};
    }
  }
  if (input_ended_ && pending_input_.empty()) input_ = {};
}

bool Command::read_output(runtime::Fd& stream, FrameType type) {
  if (!stream || credit_ == 0) return false;
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = read(stream.get(), buffer.data(), std::min(buffer.size(), credit_));
  if (count <= 0) {
    if (count == 0 || errno != EAGAIN) stream = {};
    return false;
  }
  credit_ -= count;
  if (status_) drained_ += count;
  host_.send(type, id_, {buffer.data(), static_cast<std::size_t>(count)});
  return true;
}

void Command::finish_once_drained() {
  if (!status_ || finished_) return;
  while (drained_ < kMaxDrainBytes &&
         (read_output(error_, FrameType::kErrorOutput) || read_output(output_, FrameType::kOutput))) {
  }
  const bool killed_by_caller = last_signal_ && status_ == lab::signal_status(*last_signal_);
  if (credit_ == 0 && drained_ < kMaxDrainBytes && !killed_by_caller) return;
  host_.send(FrameType::kExit, id_, lab::pack<std::int32_t>(*status_));
  finished_ = true;
}

}  // namespace hicain::agent
