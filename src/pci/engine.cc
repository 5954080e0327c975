#include "pci/engine.h"

#include <sched.h>

namespace hicain::pci {
namespace {

using namespace std::chrono_literals;

// How often a busy engine looks at its socket, which is how it learns that the switch has gone.
constexpr Duration kSocketInterval = 5ms;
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
    const bool go_on = worked || idle.keep_polling(time);
    while (waiters_ > 0) ::sched_yield();
    lock.lock();
    if (!go_on && !stopping_ && !step(runtime::now())) sleep(lock);
  }
}

void Engine::sleep(Lock& lock) {
  const bool quiet = !running_ || uplink_.prepare_sleep();
  const Time until = asleep_until_ = quiet ? deadline() : kAwake;
  lock.unlock();
  const auto ready = loop_->wait(until);
  lock.lock();
  asleep_until_ = kAwake;
  uplink_.end_sleep();
  loop_->dispatch(ready);
}

// A vCPU is leaving: whatever it has left undone, or has yet to come, is the engine thread's.
void Engine::hand_over(bool worked) {
  for (unsigned tries = 0; asleep_until_ != kAwake; ++tries) {
    if (!worked && uplink_.prepare_sleep() && deadline() >= asleep_until_) return;
    if (tries == 3) {
      asleep_until_ = kAwake;
      return loop_->wake();
    }
    worked = step(runtime::now());
  }
}

void Engine::help_while_idle() {
  if (Lock lock(mutex_, std::try_to_lock); lock && step(runtime::now())) return hand_over(true);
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
  hand_over(step(runtime::now()));
}

}  // namespace hicain::pci
