// The flows of a simulation: what each has posted and delivered, and when it starts and ends.
#pragma once

#include "sim/report.h"
#include "sim/testbed.h"

namespace hicain::sim {

struct Flow {
  const FlowPlan* plan = nullptr;
  const TrafficPlan* traffic = nullptr;
  Card* card = nullptr;
  Flow* successor = nullptr;
  uint32_t qpn = 0;
  unsigned in_flight = 0;  // Messages.
  bool wants_doorbell = true;
  FlowState state = FlowState::kWaiting;

  // Bytes of payload. None is ahead of the one before it.
  uint64_t total = 0;
  uint64_t allowed = 0;
  uint64_t posted = 0;
  uint64_t sent = 0;
  uint64_t delivered = 0;
  uint64_t acknowledged = 0;

  uint64_t resent = 0;
  uint64_t warmup_bytes = 0;  // Those delivered in the warm-up.
  Duration start{};
  Duration end{};
};

// An address is a flow's number and an offset in it. No payload is ever copied: it is only counted.
class Traffic final : public Application {
 public:
  explicit Traffic(const Scenario& scenario);

  // Gives every flow its two queue pairs.
  Result<> connect(Testbed& testbed);

  // When a flow next starts or stops, or Duration::max().
  [[nodiscard]] Duration next_event() const;
  // These two go round each step.
  void start_due(Duration time);
  void stop_due(Duration time);
  void end_warmup();
  // Makes every sender fall silent, and leaves the flows' states as they are.
  void abandon();

  [[nodiscard]] const std::vector<Flow>& flows() const { return flows_; }
  [[nodiscard]] size_t ended() const { return ended_; }
  [[nodiscard]] bool done() const { return ended_ == flows_.size(); }
  // When a flow last started, or delivered a byte.
  [[nodiscard]] Duration last_progress() const { return last_progress_; }
  // From 0 to 1.
  [[nodiscard]] double fraction_done() const;

 private:
  class Ring;
  using Events = std::vector<std::pair<Duration, Flow*>>;

  bool read(uint64_t addr, std::span<uint8_t> to) override;
  bool write(uint64_t addr, std::span<const uint8_t> from) override;
  bool compare_swap(uint64_t /*addr*/, uint64_t& /*value*/, uint64_t /*desired*/) override { return false; }
  void on_completion(const hicain_cqe& cqe) override;

  static void offer_work(Flow& flow);
  void end(Flow& flow, FlowState state);

  const Scenario& scenario_;
  std::vector<Flow> flows_;
  // The latest first.
  Events starts_;
  Events stops_;
  size_t ended_ = 0;
  const Testbed* testbed_ = nullptr;
  Duration last_progress_{};
};

}  // namespace hicain::sim
