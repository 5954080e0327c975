// A lab's switches, adapters and cables under a virtual clock.
//
// The clock moves in steps that are no longer than the shortest cable. What one device sends in a step thus
// reaches no other in the same step, and each is polled at most once. There is no queue of events: every
// device has an alarm, and the clock jumps over the steps in which none rings.
#pragma once

#include <deque>
#include <functional>

#include "base/fault_cable.h"
#include "fabric/network.h"
#include "sim/card.h"
#include "sim/rota.h"
#include "sim/scenario.h"

namespace hicain::sim {

class Testbed {
 public:
  // Brings every link up and lets the fabric settle. Time, the counters and the faults start after that.
  Testbed(const Scenario& scenario, Application& application);

  [[nodiscard]] const fabric::Topology& lab() const { return network_.topology(); }
  switching::Switch& core(unsigned owner) { return network_.core(owner); }
  Card& card(fabric::AdapterPort port) { return cards_[first_card_[port.node - 1] + port.adapter]; }
  [[nodiscard]] LinkTerms terms(fabric::AdapterPort port) const {
    return network_.terms(lab().socket_of(port));
  }
  // Null for a port with no faults.
  [[nodiscard]] const FaultCounters* faults(fabric::SwitchPort port) const;
  // Times that a frame has crossed a cable.
  [[nodiscard]] uint64_t hops() const { return store_.frames_released() - earlier_hops_; }

  // Of the step that a device is taking, or else of the last one.
  [[nodiscard]] Duration time() const { return now_ - origin_; }
  // When a device next has work, or Duration::max().
  [[nodiscard]] Duration next_alarm() const;
  // The first step at or after `time` that is still to come.
  [[nodiscard]] Duration step_at(Duration time) const;
  // Polls the devices whose alarms have rung. `time` is from step_at().
  // With `and_next` it takes the step after that too, and some devices take that before others have taken
  // this.
  void run_step(Duration time, bool and_next = false);
  // Whether more devices are busy than stay in the processor's cache. Steps are then faster in pairs.
  [[nodiscard]] bool crowded() const { return polls_ > kCachedDevices; }
  // The observer is given each switch that has just been polled.
  void observe(std::function<void(unsigned owner)> observer) { observer_ = std::move(observer); }

 private:
  static constexpr size_t kCachedDevices = 32;

  struct Faulty {
    unsigned port = 0;
    std::unique_ptr<FaultCable> cable;
  };

  void add_cards(Application& application);
  void lay_cables();
  void settle();
  void clear_counters();
  void inject_faults(uint64_t seed);
  void prefetch_after(size_t index) const;
  void poll_switch(unsigned owner);

  Duration step_;
  Time origin_;
  Time now_;
  FrameStore store_;
  uint64_t earlier_hops_ = 0;
  // Those of the switches, and then those of the adapters. They never move.
  std::vector<Time> alarms_;
  Time manager_alarm_ = kNever;
  std::map<fabric::SwitchPort, CableEnd> sockets_;
  std::vector<std::vector<Faulty>> faulty_;  // For each switch.
  fabric::Network network_;
  std::deque<Card> cards_;
  std::vector<size_t> first_card_;                     // For each node.
  std::vector<std::vector<const CableEnd*>> ends_of_;  // For each switch.
  std::vector<Visit> rota_;
  size_t polls_ = 0;  // In the last step, or the first of a pair.
  std::function<void(unsigned)> observer_;
  bool has_infiniband_ = false;
};

}  // namespace hicain::sim
