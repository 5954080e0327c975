// Keeps a list of the tasks that are awake, and an alarm for each of the others.
#include "fabric/agenda.h"

#include <algorithm>
#include <utility>

namespace hicain::fabric {

Task::Task(Agenda& agenda) : agenda_(agenda), alarm_(agenda.alarms_.emplace(kNever, this)) {
  wake();
}

// One task may destroy another in the midst of a round.
Task::~Task() {
  agenda_.alarms_.erase(alarm_);
  std::erase(agenda_.awake_, this);
  std::ranges::replace(agenda_.round_, this, nullptr);
}

void Task::wake() {
  agenda_.has_news_ = true;
  agenda_.list(*this);
}

bool Agenda::run_round(Time now) {
  while (!alarms_.empty() && alarms_.begin()->first <= now) {
    Task& due = *alarms_.begin()->second;
    set_alarm(due, kNever);
    list(due);
  }
  has_news_ = false;
  std::swap(awake_, round_);
  bool worked = false;
  for (Task* task : round_) {
    if (task == nullptr) continue;
    task->listed_ = false;
    rouse(*task);
    const Task::Outcome outcome = task->poll(now);
    worked |= outcome.worked;
    task->deadline_ = outcome.deadline;
    if (outcome.worked || outcome.watching || task->listed_) {
      list(*task);
    } else if (prepare(*task)) {
      set_alarm(*task, outcome.deadline);
    } else {
      task->wake();
    }
  }
  round_.clear();
  return worked;
}

Time Agenda::prepare_sleep() {
  Time deadline = kNever;
  // Preparing one task may wake another, which rules out iterators.
  for (size_t next = 0; next < awake_.size() && !has_news_; ++next) {
    Task& task = *awake_[next];
    set_alarm(task, kNever);
    has_news_ |= !prepare(task);
    deadline = std::min(deadline, task.deadline_);
  }
  if (has_news_) return {};
  return alarms_.empty() ? deadline : std::min(deadline, alarms_.begin()->first);
}

void Agenda::end_sleep() {
  // NOLINTNEXTLINE(modernize-loop-convert): as above.
  for (size_t next = 0; next < awake_.size(); ++next) rouse(*awake_[next]);
}

void Agenda::list(Task& task) {
  if (!std::exchange(task.listed_, true)) awake_.push_back(&task);
}

void Agenda::set_alarm(Task& task, Time time) {
  if (task.alarm_->first == time) return;
  auto entry = alarms_.extract(task.alarm_);
  entry.key() = time;
  task.alarm_ = alarms_.insert(std::move(entry));
}

bool Agenda::prepare(Task& task) {
  task.prepared_ = true;
  return task.prepare_sleep();
}

void Agenda::rouse(Task& task) {
  if (std::exchange(task.prepared_, false)) task.end_sleep();
}

}  // namespace hicain::fabric
