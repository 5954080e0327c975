// Works out what each flow got, and what each traffic entry got in all.
#include "sim/flow_report.h"

#include <algorithm>

namespace hicain::sim {
namespace {

// What one flow or several delivered between two times.
struct Delivery {
  Duration start = Duration::max();
  Duration end{};
  uint64_t bytes = 0;
  uint64_t warmup_bytes = 0;
  bool complete = true;

  void add(const Flow& flow, Duration end_of_run) {
    complete &= flow.state == FlowState::kComplete;
    if (flow.state == FlowState::kWaiting) return;
    start = std::min(start, flow.start);
    end = std::max(end, flow.state == FlowState::kRunning ? end_of_run : flow.end);
    bytes += flow.delivered;
    warmup_bytes += flow.warmup_bytes;
  }

  // What has ended within the warm-up, or awaited only its last ACK by then, is measured whole.
  [[nodiscard]] double gbps(Duration warmup) const {
    const bool whole = end <= warmup || (complete && bytes == warmup_bytes);
    const Duration span = end - (whole ? start : std::max(start, warmup));
    if (span <= Duration{}) return 0;
    return 8 * static_cast<double>(whole ? bytes : bytes - warmup_bytes) / static_cast<double>(span.count());
  }
};

FlowReport report_on(const Flow& flow, const fabric::Topology& lab, const Report& run) {
  Delivery delivery;
  delivery.add(flow, run.time);
  return {.traffic = flow.traffic->name,
          .from = lab.name_of(flow.plan->from),
          .to = lab.name_of(flow.plan->to),
          .priority = flow.traffic->priority,
          .state = flow.state,
          .start = flow.start,
          .completion_time =
              flow.state == FlowState::kComplete ? std::optional(flow.end - flow.start) : std::nullopt,
          .bytes = flow.delivered,
          .resent_bytes = flow.resent,
          .gbps = delivery.gbps(run.warmup)};
}

void add_spread(std::vector<double> rates, TrafficReport& report) {
  if (rates.empty()) return;
  std::ranges::sort(rates);
  report.slowest_gbps = rates.front();
  report.median_gbps = (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
  report.fastest_gbps = rates.back();
  double sum = 0;
  double squares = 0;
  for (const double rate : rates) {
    sum += rate;
    squares += rate * rate;
  }
  report.fairness = squares == 0 ? 1 : sum * sum / (static_cast<double>(rates.size()) * squares);
}

}  // namespace

void report_flows(const Scenario& scenario, const Traffic& traffic, Report& report) {
  auto flow = traffic.flows().begin();
  for (const TrafficPlan& plan : scenario.traffic) {
    Delivery delivery;
    std::vector<double> rates;
    size_t flows = 0;
    for (; flow != traffic.flows().end() && flow->traffic == &plan; ++flow) {
      ++flows;
      const double gbps = report.flows.emplace_back(report_on(*flow, scenario.lab, report)).gbps;
      if (flow->state != FlowState::kWaiting) rates.push_back(gbps);
      delivery.add(*flow, report.time);
    }
    TrafficReport& entry = report.traffic.emplace_back(TrafficReport{
        .name = plan.name,
        .pattern = std::string(kPatternNames[static_cast<size_t>(plan.pattern)]),
        .flows = flows,
        .bytes = delivery.bytes,
        .completion_time = delivery.complete ? std::optional(delivery.end - delivery.start) : std::nullopt,
        .gbps = delivery.gbps(report.warmup)});
    add_spread(std::move(rates), entry);
  }
}

}  // namespace hicain::sim
