// Decides which queue pair sends next, and wakes those whose timers expire.
#pragma once

#include <array>
#include <list>
#include <map>
#include <vector>

#include "base/time.h"
#include "nic/port.h"

namespace hicain::nic {

// How a turn to send ended.
struct Turn {
  enum End : uint8_t { kIdle, kMore, kBlocked };
  End end = kIdle;
  Outlet outlet = 0;  // where it goes on, unless idle
};

class Scheduler {
  struct Timeline;

 public:
  class Task;
  // Ties go by age and not by address, so that a run can be repeated.
  using TasksByTime = std::map<std::pair<Time, uint64_t>, Task*>;

  // Something that takes turns, and has one timer.
  class Task {
   public:
    explicit Task(Scheduler& scheduler);
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    virtual ~Task();

    // Asks for a turn.
    void wake();
    // Gives up its place in the line.
    void rest() { move_to(kIdle); }
    // Asks for send_urgent() before anyone's turn.
    void wake_urgent();
    // kNever stops the timer. Moving it later is cheap enough to do for every packet.
    void set_timer(Time deadline);
    [[nodiscard]] bool timer_running() const { return deadline_ != kNever; }
    // Never given to a second task.
    [[nodiscard]] uint64_t serial() const { return serial_; }

   private:
    friend class Scheduler;

    // Takes what it sends out of `budget`, in packets.
    virtual Turn take_turn(unsigned& budget) = 0;
    virtual void send_urgent() {}
    virtual void on_timer() {}
    // Where it will wait for its turn, or kOutlets if that differs from packet to packet.
    [[nodiscard]] virtual Outlet usual_outlet() const = 0;
    // For pacing, on a port whose frames take time.
    [[nodiscard]] virtual Time not_before(Time /*now*/) const { return {}; }
    virtual void on_sent(size_t /*wire_bytes*/, Time /*start*/) {}

    void move_to(Outlet list);
    void pace(Timeline& timeline, Time until);

    Scheduler& scheduler_;
    Outlet list_ = kIdle;
    std::list<Task*>::iterator place_;
    bool urgent_ = false;
    uint64_t serial_;
    Time deadline_ = kNever;
    Time filed_under_ = kNever;  // in timers_; never later than the deadline
    Timeline* paced_on_ = nullptr;
    TasksByTime::iterator pace_entry_;
    TasksByTime::node_type spare_entry_;  // so that pacing allocates nothing
  };

  // Gives out turns until about `budget` packets are sent. Returns whether anything was done.
  bool run(std::span<Port> ports, Time now, unsigned budget);
  bool fire_timers(Time now);
  // May be early.
  [[nodiscard]] Time next_deadline() const;

 private:
  // A full outlet holds up only its own list. After the outlets' comes one for tasks that do not know theirs
  // yet, and then these.
  static constexpr Outlet kIdle = kOutlets + 1;
  static constexpr Outlet kPaced = kIdle + 1;

  // Of a port whose frames take time.
  struct Timeline {
    Time next_start = kNever;  // of what is waiting
    Time deadline = kNever;
    TasksByTime paced;
  };

  [[nodiscard]] Time first_timer() const { return timers_.empty() ? kNever : timers_.begin()->first.first; }
  bool run_outlet(Outlet outlet, unsigned budget);
  static void end_turn(Task& task, Turn turn) { task.move_to(turn.end == Turn::kIdle ? kIdle : turn.outlet); }
  // scheduler_shaped.cc
  bool run_shaped(Port& port, Time now, unsigned budget);
  static void release_paced(Timeline& timeline, Time time);

  unsigned waiting_ = 0;  // a bit for each list that has tasks
  std::vector<Task*> urgent_;
  TasksByTime timers_;
  std::array<Timeline, HICAIN_MAX_PORTS> timelines_;
  std::array<std::list<Task*>, kPaced + 1> ready_;
  static_assert(kPaced < 32);
  uint64_t tasks_made_ = 0;
};

}  // namespace hicain::nic
