// QEMU's machine protocol: one JSON object on each line.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "runtime/fd.h"

namespace hicain::lab {

class Qmp {
 public:
  explicit Qmp(runtime::Fd socket);

  [[nodiscard]] int fd() const { return socket_.get(); }

  // Throws when QEMU refuses, or does not answer.
  void execute(const std::string& command, const nlohmann::json& arguments);
  bool await_event(const std::string& name, std::chrono::milliseconds timeout);

  // For a poll loop: reads what has arrived, and is false once QEMU has gone.
  bool read();
  // The names of the events so far, oldest first.
  std::vector<std::string> take_events();

 private:
  void send(const std::string& command, const nlohmann::json& arguments);
  bool read_before(std::chrono::steady_clock::time_point deadline);

  runtime::Fd socket_;
  std::string partial_line_;
  std::vector<std::string> events_;
  unsigned unanswered_ = 0;
  std::string refusal_;
};

}  // namespace hicain::lab
