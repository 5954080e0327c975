#include "host/services/alarm.h"

namespace hicain::host::services {

bool Agenda::run(Time now) {
  const bool any_due = deadline() <= now;
  while (deadline() <= now) {
    Alarm& alarm = *alarms_.begin()->second;
    const auto handler = std::move(alarm.handler_);
    alarm.cancel();
    handler();
  }
  return any_due;
}

void Alarm::start(Duration delay, std::function<void()> handler) {
  cancel();
  handler_ = std::move(handler);
  entry_ = agenda_.alarms_.emplace(agenda_.now() + delay, this);
}

void Alarm::cancel() {
  if (entry_ != agenda_.alarms_.end()) agenda_.alarms_.erase(std::exchange(entry_, agenda_.alarms_.end()));
}

}  // namespace hicain::host::services
