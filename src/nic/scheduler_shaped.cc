// Turns on a port whose frames take time: one packet each, in the order that pauses, ETS and pacing give.
#include "nic/scheduler.h"

namespace hicain::nic {
namespace {

// A port that had more to send, and was polled late, makes up for this much.
constexpr Duration kCatchUpTime = std::chrono::milliseconds(20);

}  // namespace

bool Scheduler::run_shaped(Port& port, Time now, unsigned budget) {
  Shaper& shaper = port.shaper();
  Transmitter& transmitter = shaper.transmitter();
  Timeline& timeline = timelines_[port.number() - 1];
  const Outlet first = port.first_outlet();
  const Time horizon = shaper.horizon(now);
  Time start = std::max(transmitter.free_at(), std::clamp(timeline.next_start, now - kCatchUpTime, now));
  unsigned refused = 0;
  bool worked = false;

  for (; budget > 0; --budget) {
    release_paced(timeline, start);
    const unsigned ready = waiting_ >> first & kDataLanes & ~refused;
    const unsigned open = transmitter.open(ready, start);
    if (open == 0) {
      const Time next = std::min(transmitter.first_opening(ready),
                                 timeline.paced.empty() ? kNever : timeline.paced.begin()->first.first);
      if (next >= horizon) {
        timeline.next_start = refused != 0 ? start : next;
        timeline.deadline = next == kNever ? kNever : shaper.time_to_commit(next);
        return worked;
      }
      start = next;
      continue;
    }
    if (start >= horizon) break;

    const Lane lane = transmitter.choose(open);
    Task& task = *ready_[first + lane].front();
    if (const Time later = task.not_before(now); later > start) {
      task.pace(timeline, later);
      continue;
    }
    const uint64_t bytes_before = shaper.wire_bytes();
    unsigned left = 1;
    shaper.allow_turn(lane, start);
    const Turn turn = task.take_turn(left);
    if (const uint64_t bytes = shaper.wire_bytes() - bytes_before; bytes != 0) {
      task.on_sent(bytes, start);
      start = transmitter.free_at();
    } else if (turn.end == Turn::kBlocked && turn.outlet == first + lane && left != 0) {
      refused |= lane_bit(lane);
      continue;
    }
    end_turn(task, turn);
    worked = true;
  }
  timeline.next_start = start;
  timeline.deadline = shaper.time_to_commit(start);
  return worked || budget == 0;
}

void Scheduler::release_paced(Timeline& timeline, Time time) {
  while (!timeline.paced.empty() && timeline.paced.begin()->first.first <= time) {
    Task& task = *timeline.paced.begin()->second;
    task.move_to(task.usual_outlet());
  }
}

void Scheduler::Task::pace(Timeline& timeline, Time until) {
  move_to(kPaced);
  paced_on_ = &timeline;
  if (spare_entry_.empty()) {
    pace_entry_ = timeline.paced.emplace(std::pair(until, serial_), this).first;
    return;
  }
  spare_entry_.key().first = until;
  pace_entry_ = timeline.paced.insert(std::move(spare_entry_)).position;
}

}  // namespace hicain::nic
