#include "pci/engine.h"

#include <sched.h>

namespace hicain::pci {
namespace {

using namespace std::chrono_literals;

// How often a busy engine looks at its socket, which is how it learns that the switch has gone.
constexpr Duration kSocketInterval = 5ms;
// A guest that polled this recently is taken to be polling still.
constexpr Duration kPollingTime = 200us;
// The longest that a vCPU works for the device before it wakes the engine's thread.
constexpr Duration kLongestVisit = 200us;
constexpr Time kAwake{};

}  // namespace

Engine::Engine(const hicain_host& host, std::unique_ptr<runtime::EventLoop> loop,
               const std::filesystem::path& socket_path, const wire::Mac& mac)
    : host_(host),
      memory_(host),
      loop_(std::move(loop)),
      uplink_(socket_path, *loop_),
      function_(uplink_, memory_, identity_for(socket_path, mac)) {
  uplink_.announce_stall(true);
}

// A mutex is not fair, so the engine's thread stands back for those who use this.
Engine::Lock Engine::lock_ahead() {
  Lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    ++waiters_;
    lock.lock();
    --waiters_;
  }
  return lock;
}

bool Engine::step(Time time) {
  if (!running_ || stopping_) return false;
  const bool worked = function_.poll(time - paused_for_.load(std::memory_order_relaxed));
  if (const uint32_t vectors = function_.take_interrupts()) host_.interrupt(host_.opaque, vectors);
  return worked;
}

Time Engine::deadline() const {
  const Time due = running_ ? function_.next_deadline() : kNever;
  return due == kNever ? kNever : due + paused_for_.load(std::memory_order_relaxed);
}

void Engine::run() {
  runtime::request_short_slice();
  runtime::IdlePolicy idle;
  Time socket_due;
  Lock lock(mutex_);
  while (!stopping_) {
    const Time time = runtime::now();
    if (time >= socket_due) {
      loop_->poll();
      socket_due = time + kSocketInterval;
    }
    const bool worked = step(time);
    if (worked) idle.worked(time);
    if (worked && waiters_ == 0) continue;

    lock.unlock();
    const bool go_on = worked || (!guest_polls(time) && idle.keep_polling(time));
    while (waiters_ > 0) ::sched_yield();
    lock.lock();
    if (go_on || stopping_ || step(runtime::now())) continue;
    sleep(lock);
    socket_due = runtime::now() + kSocketInterval;
  }
}

bool Engine::guest_polls(Time time) const {
  return time < polled_at_.load(std::memory_order_relaxed) + kPollingTime;
}

bool Engine::prepare_sleep(Time time) {
  return uplink_.prepare_sleep(guest_polls(time) ? RingCable::Wake::kLate : RingCable::Wake::kAtOnce);
}

void Engine::sleep(Lock& lock) {
  const bool quiet = !running_ || prepare_sleep(runtime::now());
  const Time until = asleep_until_ = quiet ? deadline() : kAwake;
  lock.unlock();
  const auto ready = loop_->wait(until);
  lock.lock();
  asleep_until_ = kAwake;
  uplink_.end_sleep();
  loop_->dispatch(ready);
}

// Works on a vCPU's time. What it leaves undone, or has yet to come, is the engine thread's.
bool Engine::visit(Time start) {
  if (asleep_until_ == kAwake) return step(start);
  uplink_.end_sleep();
  bool worked = false;
  for (Time time = start; time < start + kLongestVisit; time = runtime::now()) {
    if (step(time)) {
      worked = true;
    } else if (!running_ || prepare_sleep(time)) {
      if (deadline() >= asleep_until_) return worked;
      break;
    }
  }
  asleep_until_ = kAwake;
  loop_->wake();
  return worked;
}

void Engine::help_while_idle() {
  const Time time = runtime::now();
  polled_at_.store(time, std::memory_order_relaxed);
  if (Lock lock(mutex_, std::try_to_lock); lock && visit(time)) return;
  ::sched_yield();
}

void Engine::stop() {
  const Lock lock = lock_ahead();
  stopping_ = true;
  loop_->wake();
}

void Engine::reset() {
  const Lock lock = lock_ahead();
  function_.reset();
  loop_->wake();
}

void Engine::set_running(bool running) {
  const Lock lock = lock_ahead();
  if (running == running_) return;
  running_ = running;
  if (running) {
    paused_for_ = paused_for_.load() + (runtime::now() - paused_at_);
  } else {
    paused_at_ = runtime::now();
  }
  uplink_.announce_stall(!running);
  loop_->wake();
}

uint64_t Engine::read_register(uint64_t offset) {
  if (offset == doorbell_register(HICAIN_DB_CLOCK)) {
    return (runtime::now() - paused_for_.load()).time_since_epoch().count();
  }
  const Lock lock = lock_ahead();
  return function_.read_register(offset);
}

void Engine::write_register(uint64_t offset, uint64_t value) {
  if (offset == doorbell_register(HICAIN_DB_IDLE)) return help_while_idle();
  const Lock lock = lock_ahead();
  function_.write_register(offset, value);
  visit(runtime::now());
}

}  // namespace hicain::pci
