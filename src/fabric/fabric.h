// A switch with its ports, and the loop that runs them.
#pragma once

#include <deque>

#include "fabric/port.h"

namespace hicain::fabric {

class Fabric {
 public:
  static constexpr unsigned kMaxPorts = 1024;

  Fabric(runtime::EventLoop& loop, unsigned ports);

  Result<> listen(const RunDir& dir);
  // Forwards frames and serves the event loop until one of its handlers calls stop().
  void run();
  void stop() { stopped_ = true; }

  runtime::EventLoop& loop() { return loop_; }
  switching::Switch& core() { return switch_; }
  std::deque<Port>& ports() { return ports_; }

 private:
  switching::Switch::Outcome step(Time now);
  void survey_ports();
  void sleep(Time deadline);

  runtime::EventLoop& loop_;
  switching::Switch switch_;
  std::deque<Port> ports_;
  std::vector<Port*> connected_;
  Duration epoll_interval_{};
  bool stopped_ = false;
};

}  // namespace hicain::fabric
