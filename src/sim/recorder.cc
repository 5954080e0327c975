// Reads the devices' counters and queues.
#include "sim/recorder.h"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

namespace hicain::sim {
namespace {

using fabric::AdapterPort;
using fabric::SwitchPort;

constexpr size_t kPlottedFlows = 32;
constexpr size_t kPlottedEntries = 32;
constexpr size_t kPlottedQueues = 6;
constexpr Duration kShortestInterval = std::chrono::microseconds(10);

// Spread evenly over all flows.
std::vector<size_t> flows_to_plot(size_t flows) {
  std::vector<size_t> chosen(std::min(flows, kPlottedFlows));
  for (size_t index = 0; index < chosen.size(); ++index) chosen[index] = index * flows / chosen.size();
  return chosen;
}

std::string peer_name(const fabric::Topology& lab, SwitchPort port) {
  const auto& peer = lab.at(port).peer;
  const auto* end = std::get_if<AdapterPort>(&peer);
  return end ? lab.name_of(*end) : lab.full_name_of(std::get<SwitchPort>(peer));
}

}  // namespace

Recorder::Recorder(const Scenario& scenario, Testbed& testbed, const Traffic& traffic)
    : scenario_(scenario),
      testbed_(testbed),
      traffic_(traffic),
      switches_(scenario.lab.switches.size()),
      first_port_(scenario.lab.switches.size() + 1),
      plotted_entries_(std::min(scenario.traffic.size(), kPlottedEntries)),
      plotted_flows_(flows_to_plot(scenario.flows.size())),
      timeline_(0, {}) {
  for (const SwitchPort port : scenario.lab.all_ports()) {
    if (!testbed.core(port.owner).up(port.port)) continue;
    ports_.push_back({.port = port});
    depths_.push_back({.port = port.port});
    ++first_port_[port.owner + 1];
  }
  std::partial_sum(first_port_.begin(), first_port_.end(), first_port_.begin());
  // Whole steps, or some intervals would have one more than others.
  timeline_ = Timeline(first_port_track() + ports_.size(), kShortestInterval / scenario.step * scenario.step);
}

void Recorder::after_poll(unsigned owner) {
  const Duration time = testbed_.time();
  const switching::Switch& core = testbed_.core(owner);
  SwitchState& state = switches_[owner];
  state.polled = true;
  for (size_t index = first_port_[owner]; index < first_port_[owner + 1]; ++index) {
    Depth& depth = depths_[index];
    const uint64_t bytes = core.queued_bytes(depth.port);
    if (bytes == depth.bytes) continue;
    depth.bytes = bytes;
    ports_[index].gauge.set(bytes, time);
  }
}

void Recorder::end_warmup() {
  measured_since_ = testbed_.time();
  for (Watched& watched : ports_) {
    watched.gauge.restart(measured_since_);
    watched.warmup_wire_bytes = wire_bytes(watched.port);
  }
}

std::vector<uint64_t> Recorder::sample() {
  std::vector<uint64_t> values(first_flow_track());
  for (const Flow& flow : traffic_.flows()) {
    if (flow.plan->traffic < plotted_entries_) values[kFirstEntry + flow.plan->traffic] += flow.delivered;
  }
  for (const size_t index : plotted_flows_) values.push_back(traffic_.flows()[index].delivered);
  for (Watched& watched : ports_) values.push_back(watched.gauge.take_recent_max());
  for (unsigned owner = 0; owner < switches_.size(); ++owner) {
    SwitchState& state = switches_[owner];
    if (std::exchange(state.polled, false)) state.totals = totals_at(owner);
    values[kPauses] += state.totals.pauses_sent;
    values[kMarks] += state.totals.marks;
    values[kDrops] += state.totals.drops;
  }
  return values;
}

Congestion Recorder::totals_at(unsigned owner) const {
  Congestion totals;
  for (size_t index = first_port_[owner]; index < first_port_[owner + 1]; ++index) {
    totals += congestion_at({owner, depths_[index].port});
  }
  return totals;
}

Congestion Recorder::congestion_at(SwitchPort port) const {
  const switching::PortCounters& counters = testbed_.core(port.owner).counters(port.port);
  Congestion congestion{
      .pauses_sent = counters.pfc_tx, .pauses_received = counters.pfc_rx, .marks = counters.ecn_marked};
  congestion.drops = std::accumulate(counters.drops.begin(), counters.drops.end(), uint64_t{0});
  if (const FaultCounters* faults = testbed_.faults(port))
    congestion.drops += faults->dropped + faults->fcs_errors;
  if (congestion.pauses_received == 0) return congestion;
  for (const auto& priority : counters.priorities) congestion.watchdog_trips += priority.watchdog_trips;
  return congestion;
}

uint64_t Recorder::wire_bytes(SwitchPort port) const {
  const switching::PortCounters& counters = testbed_.core(port.owner).counters(port.port);
  const bool ethernet = scenario_.lab.at(port).mode == fabric::LinkMode::kEthernet;
  return counters.tx_bytes + (ethernet ? counters.tx_packets * kEthernetOverhead : 0);
}

PortReport Recorder::report_on(const Watched& watched, Duration end) const {
  const SwitchPort port = watched.port;
  const switching::PortCounters& counters = testbed_.core(port.owner).counters(port.port);
  PortReport report{.name = scenario_.lab.full_name_of(port),
                    .peer = peer_name(scenario_.lab, port),
                    .rate = scenario_.lab.at(port).settings.line.rate,
                    .tx_packets = counters.tx_packets,
                    .tx_bytes = counters.tx_bytes,
                    .queue_mean = watched.gauge.mean(),
                    .queue_p95 = watched.gauge.percentile(0.95),
                    .queue_max = watched.gauge.max(),
                    .queue_peak = watched.gauge.peak(),
                    .congestion = congestion_at(port)};
  // A frame is counted as it starts, so the last may end after the run does.
  const auto room = static_cast<double>(std::max<size_t>(bytes_in(end - measured_since_, report.rate), 1));
  report.busy = std::min(static_cast<double>(wire_bytes(port) - watched.warmup_wire_bytes) / room, 1.0);

  for (size_t reason = 0; reason < counters.drops.size(); ++reason) {
    report.drops_by_reason.emplace(switching::kDropNames[reason], counters.drops[reason]);
  }
  if (const FaultCounters* faults = testbed_.faults(port)) {
    report.drops_by_reason["fault"] = faults->dropped + faults->fcs_errors;
  }
  std::erase_if(report.drops_by_reason, [](const auto& entry) { return entry.second == 0; });
  return report;
}

void Recorder::add_node(AdapterPort end, Report& report) const {
  const nic::Counters& counters = testbed_.card(end).counters(end.port);
  if (counters.tx_rdma_packets + counters.rx_rdma_packets == 0) return;
  NodeReport node{.name = scenario_.lab.name_of(end),
                  .marks_received = counters.np_ecn_marked_roce_packets,
                  .cnps_sent = counters.np_cnp_sent,
                  .cnps_handled = counters.rp_cnp_handled,
                  .retransmissions = counters.roce_adp_retrans,
                  .timeouts = counters.local_ack_timeout_err};
  for (const nic::PriorityCounters& priority : counters.priorities) node.pauses_received += priority.rx_pause;
  report.cnps += node.cnps_sent;
  report.retransmissions += node.retransmissions;
  report.nodes.push_back(std::move(node));
}

History Recorder::history() const {
  const fabric::Topology& lab = scenario_.lab;
  History history{.interval = timeline_.interval(),
                  .pauses = timeline_.increases(kPauses),
                  .marks = timeline_.increases(kMarks),
                  .drops = timeline_.increases(kDrops)};
  for (size_t entry = 0; entry < plotted_entries_; ++entry) {
    history.traffic_gbps.push_back({scenario_.traffic[entry].name, timeline_.gbps(kFirstEntry + entry)});
  }
  size_t track = first_flow_track();
  for (const size_t index : plotted_flows_) {
    const FlowPlan& flow = scenario_.flows[index];
    history.flow_gbps.push_back(
        {fmt::format("{} to {}", lab.name_of(flow.from), lab.name_of(flow.to)), timeline_.gbps(track++)});
  }

  std::vector<size_t> deepest(ports_.size());
  std::iota(deepest.begin(), deepest.end(), 0);
  std::erase_if(deepest, [&](size_t index) { return ports_[index].gauge.peak() == 0; });
  std::ranges::stable_sort(deepest, std::greater(), [&](size_t index) { return ports_[index].gauge.peak(); });
  deepest.resize(std::min(deepest.size(), kPlottedQueues));
  for (const size_t index : deepest) {
    const SwitchPort port = ports_[index].port;
    history.queue_bytes.push_back({fmt::format("{} to {}", lab.full_name_of(port), peer_name(lab, port)),
                                   timeline_.peaks(first_port_track() + index)});
  }
  return history;
}

void Recorder::finish(Report& report) {
  before_step(report.time);
  timeline_.finish(sample(), report.time);
  report.history = history();
  std::vector<AdapterPort> ends;
  for (Watched& watched : ports_) {
    watched.gauge.close(report.time);
    PortReport port = report_on(watched, report.time);
    report.congestion += port.congestion;
    if (port.tx_packets > 0 || port.congestion != Congestion{}) report.ports.push_back(std::move(port));
    if (const auto* end = std::get_if<AdapterPort>(&scenario_.lab.at(watched.port).peer))
      ends.push_back(*end);
  }
  std::ranges::sort(ends);
  for (const AdapterPort end : ends) add_node(end, report);
}

}  // namespace hicain::sim
