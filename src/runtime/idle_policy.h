// Decides whether a thread that has run out of work polls on or sleeps.
#pragma once

#include "base/time.h"

namespace hicain::runtime {

struct IdleSettings {
  // More work tends to follow within this time, and polling finds it sooner than a wake-up would.
  Duration poll_time = std::chrono::microseconds(100);
  // A yield that takes this long gave the core to a thread that does not give it back.
  Duration late_yield = std::chrono::microseconds(500);
  // Beside such a thread it is better to sleep, since a wake-up preempts it. This is for how long.
  Duration shy_time = std::chrono::milliseconds(50);
};

class IdlePolicy {
 public:
  explicit IdlePolicy(IdleSettings settings = {}) : settings_(settings) {}

  void worked(Time time) { poll_until_ = time + settings_.poll_time; }

  // Call it with no lock held. Either yields the core and returns true, or returns false: time to sleep.
  bool keep_polling(Time time);

 private:
  IdleSettings settings_;
  Time poll_until_;
  Time shy_until_;
};

// Asks for a short scheduler slice, with which the calling thread preempts others when it wakes.
// It needs no privilege, and kernels before 6.12 ignore it.
void request_short_slice(Duration slice = std::chrono::microseconds(100));

}  // namespace hicain::runtime
