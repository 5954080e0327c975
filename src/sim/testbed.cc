// Cables a lab, and polls it.
#include "sim/testbed.h"

#include <algorithm>

namespace hicain::sim {
namespace {

using fabric::AdapterPort;
using fabric::SwitchPort;
using namespace std::chrono_literals;

// A time of zero means "at once", so the clock starts later.
constexpr Time kPowerOn{1s};
// Longer than any frame takes on the slowest and longest cable.
constexpr Duration kSettledAfter = kMaxCableDelay + 100ms;
// A subnet manager never stops asking a port that does not answer in time.
constexpr Duration kLongestSettling = 100s;

size_t count_devices(const fabric::Topology& lab) {
  size_t count = lab.switches.size();
  for (const fabric::NodePlan& node : lab.nodes) count += node.adapters.size();
  return count;
}

}  // namespace

Testbed::Testbed(const Scenario& scenario, Application& application)
    : step_(scenario.step),
      origin_(kPowerOn),
      now_(kPowerOn),
      alarms_(count_devices(scenario.lab), kPowerOn),
      faulty_(scenario.lab.switches.size()),
      network_(scenario.lab, scenario.seed),
      ends_of_(scenario.lab.switches.size()),
      rota_(make_rota(scenario.lab)) {
  add_cards(application);
  lay_cables();
  settle();
  clear_counters();
  inject_faults(scenario.seed);
}

void Testbed::add_cards(Application& application) {
  for (unsigned node = 1; node <= lab().nodes.size(); ++node) {
    first_card_.push_back(cards_.size());
    unsigned adapter = 0;
    unsigned index = 0;
    for (const std::vector<SwitchPort>& ports : lab().nodes[node - 1].adapters) {
      cards_.emplace_back(AdapterPort{.node = node, .adapter = adapter++}, index, ports.size(), application,
                          store_, alarms_[lab().switches.size() + cards_.size()]);
      index += ports.size();
    }
  }
}

void Testbed::lay_cables() {
  const auto socket = [&](SwitchPort port) -> CableEnd& {
    return sockets_.try_emplace(port, store_, alarms_[port.owner]).first->second;
  };
  for (const SwitchPort port : lab().all_ports()) {
    const fabric::PortPlan& plan = lab().at(port);
    if (plan.down) continue;
    const bool infiniband = plan.mode == fabric::LinkMode::kInfiniBand;
    const size_t credit = CableEnd::credit_for(plan.settings.line, step_);
    if (const auto* other = std::get_if<SwitchPort>(&plan.peer); other && !lab().at(*other).down) {
      CableEnd::join(socket(port), socket(*other), credit);
    } else if (const auto* end = std::get_if<AdapterPort>(&plan.peer)) {
      CableEnd::join(socket(port), card(*end).cable(end->port), credit);
      card(*end).bring_up(end->port, infiniband, network_.terms(port), step_, now_);
    } else {
      continue;
    }
    core(port.owner).plug(port.port, &socket(port));
    ends_of_[port.owner].push_back(&socket(port));
    has_infiniband_ |= infiniband;
  }
}

void Testbed::settle() {
  do {
    run_step(step_at(next_alarm()));
  } while (time() < kLongestSettling && next_alarm() < time() + kSettledAfter);
  // The first step of the run is at time zero.
  origin_ = now_ + step_;
}

void Testbed::clear_counters() {
  earlier_hops_ = store_.frames_released();
  for (const auto& [port, cable] : sockets_) {
    core(port.owner).counters(port.port) = {};
    if (const auto* end = std::get_if<AdapterPort>(&lab().at(port).peer)) card(*end).counters(end->port) = {};
  }
}

void Testbed::inject_faults(uint64_t seed) {
  for (auto& [port, cable] : sockets_) {
    FaultSettings settings = lab().at(port).faults;
    if (!settings.any()) continue;
    settings.seed += seed - 1;
    const Faulty& added = faulty_[port.owner].emplace_back(
        Faulty{port.port, std::make_unique<FaultCable>(cable, settings, now_)});
    core(port.owner).plug(port.port, added.cable.get());
  }
}

const FaultCounters* Testbed::faults(SwitchPort port) const {
  const auto found = std::ranges::find(faulty_[port.owner], port.port, &Faulty::port);
  return found == faulty_[port.owner].end() ? nullptr : &found->cable->counters();
}

Duration Testbed::next_alarm() const {
  Time first = manager_alarm_;
  for (const Time alarm : alarms_) first = std::min(first, alarm);
  return first == kNever ? Duration::max() : first - origin_;
}

Duration Testbed::step_at(Duration time) const {
  return std::max(this->time() + step_, (time + step_ - 1ns) / step_ * step_);
}

void Testbed::run_step(Duration time, bool and_next) {
  const Time first = origin_ + time;
  const Time last = and_next ? first + step_ : first;
  const size_t switches = faulty_.size();
  const bool was_crowded = crowded();
  polls_ = 0;
  for (size_t index = 0; index < rota_.size(); ++index) {
    const auto [device, second_step] = rota_[index];
    now_ = second_step ? last : first;
    if (alarms_[device] > now_ || (second_step && !and_next)) continue;
    if (!second_step) {
      ++polls_;
      if (was_crowded) prefetch_after(index);
    }
    if (device < switches) {
      poll_switch(device);
    } else {
      cards_[device - switches].poll(now_);
    }
  }
  now_ = last;
  if (!has_infiniband_) return;
  const auto outcome = network_.manager().poll(now_);
  manager_alarm_ = outcome.deadline;
  if (outcome.worked) std::fill_n(alarms_.begin(), switches, now_);
}

// The next device's parts, and the one after that itself.
void Testbed::prefetch_after(size_t index) const {
  const size_t switches = faulty_.size();
  for (const bool parts : {true, false}) {
    do {
      if (++index == rota_.size()) return;
    } while (rota_[index].second_step);
    const unsigned device = rota_[index].device;
    if (alarms_[device] > now_ + step_) continue;
    if (device >= switches) {
      parts ? cards_[device - switches].prefetch_parts() : cards_[device - switches].prefetch_self();
      continue;
    }
    for (const CableEnd* end : ends_of_[device])
      parts ? end->prefetch_frames() : prefetch(end, 3 * kCacheLine);
  }
}

void Testbed::poll_switch(unsigned owner) {
  alarms_[owner] = kNever;
  switching::Switch::Outcome outcome;
  // The deadline names all the work that is left, but for what a fault holds.
  for (bool again = true; again;) {
    bool moved = false;
    for (const Faulty& faulty : faulty_[owner]) moved |= faulty.cable->advance(now_);
    outcome = core(owner).poll(now_);
    again = moved || (outcome.worked && (outcome.deadline <= now_ || !faulty_[owner].empty()));
  }
  for (const Faulty& faulty : faulty_[owner])
    outcome.deadline = std::min(outcome.deadline, faulty.cable->deadline());
  alarms_[owner] = std::min(alarms_[owner], outcome.deadline);
  if (observer_) observer_(owner);
}

}  // namespace hicain::sim
