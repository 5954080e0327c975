// The daemon's main loop: forward while there is work, poll briefly, then sleep.
#include "fabric/fabric.h"

#include <algorithm>

#include "runtime/idle_policy.h"

namespace hicain::fabric {
namespace {

// How often a loop that is awake looks at its descriptors. Frames in shared memory need no such look.
constexpr Duration kEpollInterval = std::chrono::microseconds(250);
constexpr Duration kEpollIntervalForFrames = std::chrono::microseconds(5);

}  // namespace

Fabric::Fabric(runtime::EventLoop& loop, unsigned ports) : loop_(loop), switch_(ports) {
  for (unsigned id = 0; id < ports; ++id) ports_.emplace_back(id, switch_, loop);
}

Result<> Fabric::listen(const RunDir& dir) {
  for (Port& port : ports_) {
    if (auto listening = port.listen(dir); !listening) return listening;
  }
  return {};
}

void Fabric::run() {
  runtime::request_short_slice();
  runtime::IdlePolicy idle;
  Time last_epoll;
  bool worked = false;
  while (!stopped_) {
    const Time now = runtime::now();
    if (worked) idle.worked(now);
    const auto outcome = step(now);
    worked = outcome.worked;
    if (!worked && !idle.keep_polling(now)) {
      sleep(outcome.deadline);
      last_epoll = runtime::now();
    } else if (now - last_epoll >= epoll_interval_) {
      loop_.poll();
      last_epoll = now;
    }
  }
}

switching::Switch::Outcome Fabric::step(Time now) {
  bool moved = false;
  for (Port* port : connected_) {
    port->wake_if_overdue(now);
    moved |= port->advance_faults(now);
  }
  auto outcome = switch_.poll(now);
  if (outcome.links_changed) survey_ports();
  outcome.worked |= moved || outcome.links_changed;
  return outcome;
}

void Fabric::survey_ports() {
  connected_.clear();
  epoll_interval_ = kEpollInterval;
  for (Port& port : ports_) {
    port.check_link();
    if (port.client() == Port::Client::kNone) continue;
    connected_.push_back(&port);
    if (port.client() != Port::Client::kAdapter) epoll_interval_ = kEpollIntervalForFrames;
  }
}

void Fabric::sleep(Time deadline) {
  bool quiet = true;
  for (Port* port : connected_) {
    quiet = quiet && port->prepare_sleep();
    deadline = std::min(deadline, port->deadline());
  }
  const auto ready = loop_.wait(quiet ? deadline : Time{});
  for (Port* port : connected_) port->end_sleep();
  loop_.dispatch(ready);
}

}  // namespace hicain::fabric
