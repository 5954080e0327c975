// Connects the flows, and feeds their queue pairs with writes.
#include "sim/traffic.h"

#include <algorithm>
#include <bit>
#include <random>

#include <fmt/core.h>

namespace hicain::sim {
namespace {

// Room for the largest flow.
constexpr unsigned kOffsetBits = 44;
constexpr uint64_t kOffsetMask = (uint64_t{1} << kOffsetBits) - 1;
static_assert(2 * kMaxFlowSize < kOffsetMask && kMaxFlows <= uint64_t{1} << (63 - kOffsetBits));
// No port sends this much in the longest run with a duration.
static_assert(bytes_in(kMaxSpan, kMaxRate) < kOffsetMask);

constexpr uint8_t kRetries = 7;
constexpr uint8_t kEcnCapable = 2;
constexpr uint32_t kSourcePorts = 1 << 14;

// The usual one is the priority's third, such as 26 for priority 3.
std::optional<uint8_t> dscp_for(const Classifier& classifier, unsigned priority) {
  const unsigned usual = priority == 0 ? 0 : priority * kPriorities + 2;
  if (classifier.trust == Trust::kPcp || classifier.priority_of_dscp[usual] == priority) return usual;
  const auto* found = std::ranges::find(classifier.priority_of_dscp, priority);
  if (found == classifier.priority_of_dscp.end()) return std::nullopt;
  return found - classifier.priority_of_dscp.begin();
}

bool needs_tags(const fabric::Topology& lab) {
  return std::ranges::any_of(lab.all_ports(), [&](fabric::SwitchPort port) {
    return lab.at(port).settings.qos.classifier.trust == Trust::kPcp;
  });
}

// The attributes of the queue pair at `near`.
Result<hicain_qp_attr> attributes(Testbed& testbed, const TrafficPlan& traffic, fabric::AdapterPort near,
                                  fabric::AdapterPort far, bool tagged) {
  const fabric::Topology& lab = testbed.lab();
  if (!testbed.card(near).is_active(near.port)) {
    return failure(fmt::format(
        "no subnet manager has made the port of {} active; a simulation has only the built-in one, so leave "
        "that on and cable the node to a switch",
        lab.name_of(near)));
  }
  hicain_qp_attr attr{.path = testbed.card(far).address(far.port, tagged),
                      .access = HICAIN_ACCESS_REMOTE_WRITE,
                      .path_mtu = static_cast<uint8_t>(std::bit_width(traffic.mtu >> 8)),
                      .port = static_cast<uint8_t>(near.port),
                      .timeout = static_cast<uint8_t>(traffic.timeout),
                      .retry_cnt = kRetries};
  attr.path.port = attr.port;
  attr.path.sl = traffic.priority;
  const fabric::PortPlan& socket = lab.at(lab.socket_of(near));
  if (socket.mode == fabric::LinkMode::kInfiniBand) return attr;
  const auto dscp = dscp_for(socket.settings.qos.classifier, traffic.priority);
  if (!dscp) {
    return failure(fmt::format("{} has priority {}, and the port of {} maps no DSCP to that; choose another",
                               fabric::quote(traffic.name), traffic.priority, lab.name_of(near)));
  }
  attr.path.traffic_class = *dscp << 2 | kEcnCapable;
  return attr;
}

}  // namespace

// Makes each request as the adapter asks for it.
class Traffic::Ring final : public nic::SendRing {
 public:
  Ring(Flow& flow, uint64_t number) : flow_(flow), number_(number) {}

  nic::Fetched fetch(nic::SendRequest& request) override {
    if (waiting() == 0) return nic::Fetched::kNothing;
    const TrafficPlan& traffic = *flow_.traffic;
    uint64_t length = std::min<uint64_t>(traffic.message, flow_.allowed - flow_.posted);
    if (traffic.chunk != 0) length = std::min(length, traffic.chunk - flow_.posted % traffic.chunk);
    const uint64_t address = number_ << kOffsetBits | flow_.posted;
    request.wqe = {
        .wr_id = number_, .opcode = HICAIN_WR_RDMA_WRITE, .flags = HICAIN_SEND_SIGNALED, .num_sge = 1};
    request.wqe.rdma = {.remote_addr = address, .rkey = kKey};
    request.sge_list[0] = {.addr = address, .length = static_cast<uint32_t>(length), .lkey = kKey};
    request.index = 0;
    flow_.posted += length;
    ++flow_.in_flight;
    return nic::Fetched::kRequest;
  }

  uint32_t waiting() override {
    const bool has_work = flow_.state == FlowState::kRunning && flow_.posted < flow_.allowed;
    return has_work && flow_.in_flight < flow_.traffic->depth ? 1 : 0;
  }
  bool want_doorbell(bool wanted) override { return std::exchange(flow_.wants_doorbell, wanted) != wanted; }
  void reset() override {}

 private:
  Flow& flow_;
  uint64_t number_;
};

Traffic::Traffic(const Scenario& scenario) : scenario_(scenario), flows_(scenario.flows.size()) {
  for (size_t index = flows_.size(); index-- > 0;) {
    Flow& flow = flows_[index];
    flow.plan = &scenario.flows[index];
    flow.traffic = &scenario.traffic[flow.plan->traffic];
    flow.total = flow.traffic->flow_bytes.value_or(kOffsetMask);
    flow.allowed = flow.plan->successor ? flow.traffic->chunk : flow.total;
    if (flow.plan->successor) flow.successor = &flows_[*flow.plan->successor];
    flow.start = flow.plan->start;
    starts_.emplace_back(flow.start, &flow);
    if (flow.traffic->duration) stops_.emplace_back(flow.start + *flow.traffic->duration, &flow);
  }
  for (Events* events : {&starts_, &stops_}) {
    std::ranges::stable_sort(*events, std::greater(), &Events::value_type::first);
  }
}

Result<> Traffic::connect(Testbed& testbed) {
  testbed_ = &testbed;
  std::mt19937_64 random(scenario_.seed);
  const bool tagged = needs_tags(testbed.lab());
  for (Flow& flow : flows_) {
    const FlowPlan& plan = *flow.plan;
    auto sender = attributes(testbed, *flow.traffic, plan.from, plan.to, tagged);
    auto receiver = attributes(testbed, *flow.traffic, plan.to, plan.from, tagged);
    if (!sender || !receiver) return failure(sender ? receiver.error() : sender.error());

    flow.card = &testbed.card(plan.from);
    flow.qpn = flow.card->create_qp(std::make_unique<Ring>(flow, &flow - flows_.data()));
    sender->dest_qpn = testbed.card(plan.to).create_qp(nullptr);
    receiver->dest_qpn = flow.qpn;
    // The label becomes the UDP source port. Zero is no label.
    sender->path.flow_label = receiver->path.flow_label = 1 + random() % (kSourcePorts - 1);
    sender->state = HICAIN_QPS_RTS;
    receiver->state = HICAIN_QPS_RTR;
    flow.card->connect(flow.qpn, *sender);
    testbed.card(plan.to).connect(sender->dest_qpn, *receiver);
  }
  return {};
}

Duration Traffic::next_event() const {
  return std::min(starts_.empty() ? Duration::max() : starts_.back().first,
                  stops_.empty() ? Duration::max() : stops_.back().first);
}

void Traffic::start_due(Duration time) {
  for (; !starts_.empty() && starts_.back().first <= time; starts_.pop_back()) {
    Flow& flow = *starts_.back().second;
    flow.state = FlowState::kRunning;
    flow.start = last_progress_ = time;
    offer_work(flow);
  }
}

void Traffic::stop_due(Duration time) {
  const auto is_due = [time](const auto& stop) {
    return stop.first <= time || stop.second->state > FlowState::kRunning;
  };
  for (; !stops_.empty() && is_due(stops_.back()); stops_.pop_back()) {
    Flow& flow = *stops_.back().second;
    if (flow.state != FlowState::kRunning) continue;
    end(flow, FlowState::kStopped);
    flow.card->reset(flow.qpn);
  }
}

void Traffic::end_warmup() {
  for (Flow& flow : flows_) flow.warmup_bytes = flow.delivered;
}

void Traffic::abandon() {
  for (Flow& flow : flows_) {
    flow.allowed = flow.posted;
    flow.card->reset(flow.qpn);
  }
}

double Traffic::fraction_done() const {
  double sum = 0;
  for (const Flow& flow : flows_) {
    if (flow.state != FlowState::kRunning) {
      sum += flow.state == FlowState::kWaiting ? 0 : 1;
      continue;
    }
    const auto duration = flow.traffic->duration.value_or(Duration::max());
    sum += std::max(
        static_cast<double>(flow.delivered) / static_cast<double>(flow.total),
        static_cast<double>((testbed_->time() - flow.start).count()) / static_cast<double>(duration.count()));
  }
  return sum / static_cast<double>(flows_.size());
}

bool Traffic::read(uint64_t addr, std::span<uint8_t> to) {
  Flow& flow = flows_[addr >> kOffsetBits];
  const uint64_t end = (addr & kOffsetMask) + to.size();
  if (end <= flow.sent) flow.resent += to.size();
  flow.sent = std::max(flow.sent, end);
  return true;
}

// A reliable connection writes each byte once, and in order.
bool Traffic::write(uint64_t addr, std::span<const uint8_t> from) {
  Flow& flow = flows_[addr >> kOffsetBits];
  if (flow.state != FlowState::kRunning) return true;
  flow.delivered += from.size();
  last_progress_ = std::max(last_progress_, testbed_->time());
  if (Flow* next = flow.successor; next && flow.delivered >= next->allowed && next->allowed < next->total) {
    next->allowed += flow.traffic->chunk;
    offer_work(*next);
  }
  return true;
}

void Traffic::on_completion(const hicain_cqe& cqe) {
  Flow& flow = flows_[cqe.wr_id];
  if (flow.state != FlowState::kRunning) return;
  if (cqe.status != HICAIN_WC_SUCCESS) return end(flow, FlowState::kFailed);
  --flow.in_flight;
  flow.acknowledged += cqe.byte_len;
  if (flow.acknowledged == flow.total) return end(flow, FlowState::kComplete);
  offer_work(flow);
}

void Traffic::offer_work(Flow& flow) {
  if (flow.wants_doorbell && flow.state == FlowState::kRunning && flow.posted < flow.allowed) {
    flow.card->ring_doorbell(flow.qpn);
  }
}

void Traffic::end(Flow& flow, FlowState state) {
  flow.state = state;
  flow.end = testbed_->time();
  ++ended_;
}

}  // namespace hicain::sim
