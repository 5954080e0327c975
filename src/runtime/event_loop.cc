// The event loop, on epoll.
#include "runtime/event_loop.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>

namespace hicain::runtime {
namespace {

timespec to_timespec(Duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {.tv_sec = seconds.count(), .tv_nsec = (duration - seconds).count()};
}

}  // namespace

Fd make_bell() {
  return Fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void ring_bell(const Fd& bell) {
  ::eventfd_write(bell.get(), 1);
}

Result<std::unique_ptr<EventLoop>> EventLoop::create() {
  std::unique_ptr<EventLoop> loop(new EventLoop);
  loop->epoll_ = Fd(::epoll_create1(EPOLL_CLOEXEC));
  loop->wakeup_ = make_bell();
  loop->alarm_ = Fd(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!loop->epoll_ || !loop->wakeup_ || !loop->alarm_ ||
      loop->add(loop->wakeup_.get(), kBellEvents, [](uint32_t) {}) == 0 ||
      loop->add(loop->alarm_.get(), EPOLLIN, [self = loop.get()](uint32_t) { self->run_timers(); }) == 0) {
    return system_failure("cannot make an event loop");
  }
  // Without this call every wait would fail at once, and the caller would spin.
  epoll_event event{};
  const timespec no_time{};
  if (::epoll_pwait2(loop->epoll_.get(), &event, 1, &no_time, nullptr) < 0 && errno != EINTR) {
    return system_failure("cannot use epoll_pwait2, which needs Linux 5.11 or later");
  }
  return loop;
}

EventLoop::Ready EventLoop::wait(Time deadline) const {
  timespec timeout{};
  if (deadline != Time{} && deadline != kNever) timeout = to_timespec(std::max(deadline - now(), Duration{}));
  Ready ready;
  const int count = ::epoll_pwait2(epoll_.get(), ready.events.data(), static_cast<int>(ready.events.size()),
                                   deadline == kNever ? nullptr : &timeout, nullptr);
  ready.count = std::max(count, 0);
  return ready;
}

void EventLoop::dispatch(const Ready& ready) {
  for (size_t i = 0; i < ready.count; ++i) {
    const epoll_event& event = ready.events[i];
    const auto found = handlers_.find(uint64_t{event.data.u64});
    if (found == handlers_.end()) continue;
    const std::shared_ptr<Handler> handler = found->second;
    (*handler)(event.events);
  }
}

void EventLoop::wake() const {
  ring_bell(wakeup_);
}

Watch EventLoop::watch(int fd, uint32_t events, Handler handler) {
  return {this, fd, add(fd, events, std::move(handler))};
}

uint64_t EventLoop::add(int fd, uint32_t events, Handler handler) {
  epoll_event event{.events = events, .data = {.u64 = ++last_id_}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) return 0;
  handlers_.emplace(last_id_, std::make_shared<Handler>(std::move(handler)));
  return last_id_;
}

void EventLoop::run_timers() {
  const Time time = now();
  while (!timers_.empty() && timers_.begin()->first <= time) {
    Timer& timer = *timers_.begin()->second;
    const auto handler = timer.handler_;  // It may destroy its timer.
    timer.cancel();
    handler();
  }
  set_alarm();
}

// Setting a timerfd also makes it unreadable again.
void EventLoop::set_alarm() {
  itimerspec alarm{};
  if (!timers_.empty()) alarm.it_value = to_timespec(timers_.begin()->first.time_since_epoch());
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &alarm, nullptr);
}

Watch& Watch::operator=(Watch&& other) noexcept {
  end();
  loop_ = other.loop_;
  fd_ = other.fd_;
  id_ = std::exchange(other.id_, 0);
  return *this;
}

void Watch::set_events(uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = id_}};
  if (id_ != 0) ::epoll_ctl(loop_->epoll_.get(), EPOLL_CTL_MOD, fd_, &event);
}

void Watch::end() {
  if (id_ == 0) return;
  ::epoll_ctl(loop_->epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  loop_->handlers_.erase(std::exchange(id_, 0));
}

void Timer::start(Duration delay) {
  cancel();
  entry_ = loop_.timers_.emplace(now() + delay, this);
  if (entry_ == loop_.timers_.begin()) loop_.set_alarm();
}

void Timer::cancel() {
  if (entry_ != loop_.timers_.end()) loop_.timers_.erase(std::exchange(entry_, loop_.timers_.end()));
}

}  // namespace hicain::runtime
