// Decides which of the daemon's switches and devices are polled. One that has no news costs nothing.
#pragma once

#include <map>
#include <vector>

#include "base/time.h"

namespace hicain::fabric {

class Agenda;

// Something that the daemon's loop polls. It starts awake, and must not outlive its agenda.
class Task {
 public:
  struct Outcome {
    bool worked = false;  // If so, it is polled again before the loop sleeps.
    // It reads memory that another process writes, so it is polled in every round. That does not keep the
    // loop awake.
    bool watching = false;
    Time deadline = kNever;
  };

  explicit Task(Agenda& agenda);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task();

  // Has it polled in the next round. Any handler or task may call this, and it is cheap.
  void wake();

  // One bounded batch of work.
  virtual Outcome poll(Time now) = 0;
  // Comes when the task is about to be left alone, whether or not the whole loop sleeps. It asks other
  // processes to signal their news, and returns false if some has come already.
  virtual bool prepare_sleep() { return true; }
  // Follows every prepare_sleep(), whatever that returned, before the next poll().
  virtual void end_sleep() {}

 private:
  friend class Agenda;

  Agenda& agenda_;
  std::multimap<Time, Task*>::iterator alarm_;
  Time deadline_ = kNever;
  bool listed_ = false;  // For the next round.
  bool prepared_ = false;
};

class Agenda {
 public:
  // Polls the tasks that are awake or due. Returns whether any worked.
  bool run_round(Time now);
  // Whether a task has been woken since the last round began.
  [[nodiscard]] bool has_news() const { return has_news_; }
  // Gives the time until which the loop may sleep, which may have passed.
  Time prepare_sleep();
  void end_sleep();

 private:
  friend class Task;

  void list(Task& task);
  void set_alarm(Task& task, Time time);
  static bool prepare(Task& task);
  static void rouse(Task& task);

  std::vector<Task*> awake_;
  std::vector<Task*> round_;
  std::multimap<Time, Task*> alarms_;  // Every task has one, so that setting it allocates nothing.
  bool has_news_ = false;
};

}  // namespace hicain::fabric
