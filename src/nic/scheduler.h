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
 public:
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
    void rest() { move_to(scheduler_.idle_); }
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
    virtual void send_urgent() = 0;
    virtual void on_timer() = 0;
    // Where it will wait for its turn, or kOutlets if that differs from packet to packet.
    [[nodiscard]] virtual Outlet usual_outlet() const = 0;

    void move_to(std::list<Task*>& list);

    Scheduler& scheduler_;
    std::list<Task*>* list_;
    std::list<Task*>::iterator place_;
    bool urgent_ = false;
    uint64_t serial_;
    Time deadline_ = kNever;
    Time filed_under_ = kNever;  // in timers_; never later than the deadline
  };

  // Gives out turns until about `budget` packets are sent. Returns whether anything was done.
  bool run(unsigned budget);
  bool fire_timers(Time now);
  // May be early.
  [[nodiscard]] Time next_deadline() const { return timers_.empty() ? kNever : timers_.begin()->first.first; }

 private:
  bool run_outlet(Outlet outlet, unsigned budget);

  std::list<Task*> idle_;
  // A full outlet holds up only its own list. The last is for tasks that do not know their outlet yet.
  std::array<std::list<Task*>, kOutlets + 1> ready_;
  std::vector<Task*> urgent_;
  // Ties go by age and not by address, so that a run can be repeated.
  std::map<std::pair<Time, uint64_t>, Task*> timers_;
  uint64_t tasks_made_ = 0;
};

}  // namespace hicain::nic
