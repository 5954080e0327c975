// One command that the host started, and its streams.
#pragma once

#include <sys/types.h>

#include <optional>

#include "lab/agent_protocol.h"
#include "lab/poller.h"
#include "tools/boot.h"

namespace hicain::agent {

class Command {
 public:
  Command(std::uint32_t id, const lab::CommandSpec& spec, const NodeSettings& settings,
          lab::FrameChannel& host);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool finished() const { return finished_; }

  void watch(lab::Poller& poller);
  void handle(const lab::Frame& frame);
  void exited(int status);
  void signal(int number) const;

 private:
  void write_input();
  // False when the stream has nothing more for now.
  bool read_output(runtime::Fd& stream, lab::FrameType type);
  void report_start();
  void finish_once_drained();

  std::uint32_t id_;
  lab::FrameChannel& host_;
  pid_t pid_ = 0;
  runtime::Fd starting_;  // Closes when the child has its directory and calls exec.
  runtime::Fd terminal_;
  runtime::Fd input_;
  runtime::Fd output_;
  runtime::Fd error_;
  std::string pending_input_;
  bool input_ended_ = false;
  std::size_t credit_ = lab::kWindowBytes;
  std::optional<int> last_signal_;
  std::optional<int> status_;
  std::size_t drained_ = 0;
  bool finished_ = false;
};

}  // namespace hicain::agent
