// Waits for descriptors and timers, and calls their handlers.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "base/time.h"
#include "runtime/fd.h"

namespace hicain::runtime {

inline Time now() {
  return std::chrono::steady_clock::now();
}

class Timer;
class Watch;

// No thread owns the loop. wait() and wake() may run at any time; the user serialises all else,
// including the watches and timers, which the loop must outlive.
class EventLoop {
 public:
  using Handler = std::function<void(uint32_t events)>;

  struct Ready {
    std::array<epoll_event, 32> events;
    size_t count = 0;
  };

  static Result<std::unique_ptr<EventLoop>> create();

  // Blocks until something is ready, wake() is called or the deadline passes.
  [[nodiscard]] Ready wait(Time deadline) const;
  // Calls the handlers, except those whose watch has ended since the wait. Each wait needs its dispatch.
  void dispatch(const Ready& ready);
  // Handles whatever is ready, without blocking.
  void poll() { dispatch(wait(Time{})); }
  // Ends the wait in progress, or else the next one.
  void wake() const;

  // The watch is empty if the kernel refused. It must end before the descriptor is closed.
  // A handler may end any watch, its own included.
  [[nodiscard]] Watch watch(int fd, uint32_t events, Handler handler);

 private:
  friend class Timer;
  friend class Watch;
  using Timers = std::multimap<Time, Timer*>;

  EventLoop() = default;
  uint64_t add(int fd, uint32_t events, Handler handler);
  void run_timers();
  void set_alarm();

  Fd epoll_;
  Fd wakeup_;
  Fd alarm_;
  uint64_t last_id_ = 0;
  std::unordered_map<uint64_t, std::shared_ptr<Handler>> handlers_;
  Timers timers_;
};

// Keeps a handler registered for as long as it lives.
class Watch {
 public:
  Watch() = default;
  Watch(Watch&& other) noexcept { *this = std::move(other); }
  Watch& operator=(Watch&& other) noexcept;
  ~Watch() { end(); }

  explicit operator bool() const { return id_ != 0; }
  void set_events(uint32_t events);

 private:
  friend class EventLoop;
  Watch(EventLoop* loop, int fd, uint64_t id) : loop_(loop), fd_(fd), id_(id) {}
  void end();

  EventLoop* loop_ = nullptr;
  int fd_ = -1;
  uint64_t id_ = 0;
};

// Fires once for each start(). Starting costs a system call, so it is not for the data path.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> handler) : loop_(loop), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  void start(Duration delay);
  void cancel();

 private:
  friend class EventLoop;

  EventLoop& loop_;
  std::function<void()> handler_;
  EventLoop::Timers::iterator entry_ = loop_.timers_.end();
};

// An eventfd that is watched edge-triggered and never read, which saves a system call for each wake-up.
inline constexpr uint32_t kBellEvents = EPOLLIN | EPOLLET;
Fd make_bell();
void ring_bell(const Fd& bell);

}  // namespace hicain::runtime
