// Timers, and callbacks that outlive their owners harmlessly.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "base/time.h"

namespace hicain::host::services {

class Alarm;

// The alarms of one node.
class Agenda {
 public:
  explicit Agenda(std::function<Time()> clock) : clock_(std::move(clock)) {}

  [[nodiscard]] Time now() const { return clock_(); }
  [[nodiscard]] Time deadline() const { return alarms_.empty() ? kNever : alarms_.begin()->first; }
  // Returns whether any alarm was due.
  bool run(Time now);

 private:
  friend class Alarm;
  using Alarms = std::multimap<Time, Alarm*>;

  std::function<Time()> clock_;
  Alarms alarms_;
};

// Rings once for each start. Its handler may destroy it.
class Alarm {
 public:
  explicit Alarm(Agenda& agenda) : agenda_(agenda) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm() { cancel(); }

  void start(Duration delay, std::function<void()> handler);
  void cancel();

 private:
  friend class Agenda;

  Agenda& agenda_;
  Agenda::Alarms::iterator entry_ = agenda_.alarms_.end();
  std::function<void()> handler_;
};

// Makes callbacks that do nothing once it has been destroyed or has revoked them.
class Lifeline {
 public:
  template <typename Callback>
  auto guard(Callback callback) const {
    return [alive = std::weak_ptr(token_), callback = std::move(callback)](auto&&... arguments) mutable {
      if (!alive.expired()) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }
  [[nodiscard]] std::function<bool()> liveness() const {
    return [alive = std::weak_ptr(token_)] { return !alive.expired(); };
  }
  void revoke() { token_ = std::make_shared<bool>(); }

 private:
  std::shared_ptr<bool> token_ = std::make_shared<bool>();
};

}  // namespace hicain::host::services
