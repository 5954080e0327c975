// Watches the queues, counters and flows of a simulation, and reports on the ports and on the run's history.
#pragma once

#include "sim/queue_gauge.h"
#include "sim/timeline.h"
#include "sim/traffic.h"

namespace hicain::sim {

// It may be copied, to keep what was known at one moment.
class Recorder {
 public:
  Recorder(const Scenario& scenario, Testbed& testbed, const Traffic& traffic);

  void before_step(Duration time) {
    while (timeline_.next_time() < time) timeline_.add(sample());
  }
  [[nodiscard]] Duration next_sample() const { return timeline_.next_time(); }
  void after_poll(unsigned owner);
  void end_warmup();

  // Adds the ports, nodes, totals and history to a report that ends at its `time`.
  void finish(Report& report);

 private:
  struct Watched {
    fabric::SwitchPort port;
    QueueGauge gauge;
    uint64_t warmup_wire_bytes = 0;
  };
  // Apart from the rest, since it is looked at in every step.
  struct Depth {
    unsigned port = 0;
    uint64_t bytes = 0;
  };
  struct SwitchState {
    Congestion totals;
    bool polled = false;  // Since they were added up.
  };
  // The first tracks. Those of the plotted traffic entries, the plotted flows and the ports follow.
  enum Track : uint8_t { kPauses, kMarks, kDrops, kFirstEntry };

  [[nodiscard]] size_t first_flow_track() const { return kFirstEntry + plotted_entries_; }
  [[nodiscard]] size_t first_port_track() const { return first_flow_track() + plotted_flows_.size(); }
  std::vector<uint64_t> sample();
  [[nodiscard]] Congestion totals_at(unsigned owner) const;
  [[nodiscard]] Congestion congestion_at(fabric::SwitchPort port) const;
  [[nodiscard]] uint64_t wire_bytes(fabric::SwitchPort port) const;
  [[nodiscard]] PortReport report_on(const Watched& watched, Duration end) const;
  void add_node(fabric::AdapterPort end, Report& report) const;
  [[nodiscard]] History history() const;

  const Scenario& scenario_;
  Testbed& testbed_;
  const Traffic& traffic_;
  // Each switch's ports that have a cable.
  std::vector<Watched> ports_;
  std::vector<Depth> depths_;
  std::vector<SwitchState> switches_;
  std::vector<size_t> first_port_;
  size_t plotted_entries_;
  std::vector<size_t> plotted_flows_;
  Timeline timeline_;
  Duration measured_since_{};
};

}  // namespace hicain::sim
