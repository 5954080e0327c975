#include "nic/scheduler.h"

#include <algorithm>
#include <utility>

namespace hicain::nic {
namespace {

// One turn carries a 64 KiB message whole.
constexpr unsigned kTurnPackets = 16;

}  // namespace

Scheduler::Task::Task(Scheduler& scheduler)
    : scheduler_(scheduler),
      list_(&scheduler.idle_),
      place_(list_->insert(list_->end(), this)),
      serial_(++scheduler.tasks_made_) {}

Scheduler::Task::~Task() {
  list_->erase(place_);
  if (urgent_) std::erase(scheduler_.urgent_, this);
  scheduler_.timers_.erase({filed_under_, serial_});
}

void Scheduler::Task::move_to(std::list<Task*>& list) {
  list.splice(list.end(), *list_, place_);
  list_ = &list;
}

void Scheduler::Task::wake() {
  if (list_ == &scheduler_.idle_) move_to(scheduler_.ready_[usual_outlet()]);
}

void Scheduler::Task::wake_urgent() {
  if (!std::exchange(urgent_, true)) scheduler_.urgent_.push_back(this);
}

void Scheduler::Task::set_timer(Time deadline) {
  deadline_ = deadline;
  if (deadline >= filed_under_) return;
  scheduler_.timers_.erase({filed_under_, serial_});
  scheduler_.timers_.emplace(std::pair(deadline, serial_), this);
  filed_under_ = deadline;
}

bool Scheduler::run(unsigned budget) {
  bool worked = !urgent_.empty();
  for (Task* task : urgent_) {
    task->urgent_ = false;
    task->send_urgent();
  }
  urgent_.clear();
  for (Outlet outlet = 0; outlet < ready_.size(); ++outlet) {
    if (!ready_[outlet].empty()) worked |= run_outlet(outlet, budget);
  }
  return worked;
}

bool Scheduler::run_outlet(Outlet outlet, unsigned budget) {
  bool worked = false;
  auto& ready = ready_[outlet];
  for (unsigned spent = 0; spent < budget && !ready.empty();) {
    Task& task = *ready.front();
    unsigned left = kTurnPackets;
    const Turn turn = task.take_turn(left);
    const unsigned used = kTurnPackets - left;
    const bool outlet_full = turn.end == Turn::kBlocked && turn.outlet == outlet;
    if (outlet_full && used == 0) break;  // it stays first
    task.move_to(turn.end == Turn::kIdle ? idle_ : ready_[turn.outlet]);
    worked = true;
    spent += std::max(used, 1U);
  }
  return worked;
}

bool Scheduler::fire_timers(Time now) {
  bool fired = false;
  while (next_deadline() <= now) {
    Task& task = *timers_.extract(timers_.begin()).mapped();
    task.filed_under_ = kNever;
    const Time deadline = std::exchange(task.deadline_, kNever);
    if (deadline > now) {
      task.set_timer(deadline);
    } else {
      task.on_timer();
      fired = true;
    }
  }
  return fired;
}

}  // namespace hicain::nic
