// Looks for a cycle among the queues that are paused.
#include "sim/deadlock.h"

#include <algorithm>

namespace hicain::sim {
namespace {

using fabric::SwitchPort;

// The trial lasts until the slowest port could have sent this much, and its news have come back.
constexpr double kTrialBits = 8e6;

// The paused queues of one priority that lead to another switch, with the frames that each has sent.
using Paused = std::map<SwitchPort, uint64_t>;

Paused find_paused(Testbed& testbed, unsigned priority) {
  Paused paused;
  for (const SwitchPort port : testbed.lab().all_ports()) {
    switching::Switch& core = testbed.core(port.owner);
    if (std::holds_alternative<SwitchPort>(testbed.lab().at(port).peer) &&
        (core.paused(port.port) >> priority & 1) != 0 && core.queued_bytes(port.port, priority) > 0) {
      paused[port] = core.counters(port.port).priorities[priority].tx_packets;
    }
  }
  return paused;
}

std::vector<SwitchPort> find_cycle(const fabric::Topology& lab, Paused paused) {
  // A queue of the switch that has paused this one.
  const auto awaited_by = [&](SwitchPort port) -> std::optional<SwitchPort> {
    const SwitchPort far = std::get<SwitchPort>(lab.at(port).peer);
    for (auto next = paused.lower_bound({far.owner, 0});
         next != paused.end() && next->first.owner == far.owner; ++next) {
      if (next->first != far) return next->first;
    }
    return std::nullopt;
  };
  // Follows the waits, and takes back each queue that leads nowhere.
  std::vector<SwitchPort> path;
  while (!paused.empty()) {
    if (path.empty()) path.push_back(paused.begin()->first);
    const auto next = awaited_by(path.back());
    if (!next) {
      paused.erase(path.back());
      path.pop_back();
    } else if (const auto again = std::ranges::find(path, *next); again != path.end()) {
      return {again, path.end()};
    } else {
      path.push_back(*next);
    }
  }
  return {};
}

void run_trial(Testbed& testbed) {
  Duration span{};
  for (const SwitchPort port : testbed.lab().all_ports()) {
    const Line& line = testbed.lab().at(port).settings.line;
    const std::chrono::duration<double> sending(kTrialBits / static_cast<double>(line.rate));
    span = std::max(span, std::chrono::ceil<Duration>(sending) + 4 * line.delay);
  }
  const Duration end = testbed.time() + span;
  while (testbed.time() < end) testbed.run_step(testbed.step_at(std::min(testbed.next_alarm(), end)));
}

}  // namespace

std::optional<Deadlock> find_deadlock(Testbed& testbed) {
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    const Paused before = find_paused(testbed, priority);
    if (find_cycle(testbed.lab(), before).empty()) continue;
    run_trial(testbed);
    Paused stuck;
    std::ranges::set_intersection(before, find_paused(testbed, priority), std::inserter(stuck, stuck.end()));
    if (auto cycle = find_cycle(testbed.lab(), stuck); !cycle.empty())
      return Deadlock{priority, std::move(cycle)};
  }
  return std::nullopt;
}

}  // namespace hicain::sim
