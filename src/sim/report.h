// What a simulation found. It holds nothing that depends on the machine, so a seed gives the same one again.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/line.h"

namespace hicain::sim {

enum class Outcome : uint8_t { kFinished, kFailed, kDeadlock, kStalled, kInterrupted };
enum class FlowState : uint8_t { kWaiting, kRunning, kComplete, kStopped, kFailed };

std::string_view name_of(Outcome outcome);
std::string_view name_of(FlowState state);

// Rates are of payload, and leave out the warm-up. Times count from the start of the simulation.
struct FlowReport {
  std::string traffic;
  std::string from;
  std::string to;
  unsigned priority = 0;
  FlowState state = FlowState::kWaiting;
  Duration start{};
  // From its start until its last byte was acknowledged.
  std::optional<Duration> completion_time;
  uint64_t bytes = 0;
  uint64_t resent_bytes = 0;  // Sent, and then sent again.
  double gbps = 0;
};

struct TrafficReport {
  std::string name;
  std::string pattern;
  size_t flows = 0;
  uint64_t bytes = 0;
  // From its first start to its last completion, if all its flows are complete.
  std::optional<Duration> completion_time;
  double gbps = 0;
  double slowest_gbps = 0;
  double median_gbps = 0;
  double fastest_gbps = 0;
  double fairness = 0;  // Jain's index of the flows' rates.
};

struct Congestion {
  uint64_t pauses_sent = 0;
  uint64_t pauses_received = 0;
  uint64_t marks = 0;
  uint64_t drops = 0;
  uint64_t watchdog_trips = 0;

  bool operator==(const Congestion&) const = default;
  Congestion& operator+=(const Congestion& other);
};

// A port of a switch, and the queue of what is to leave by it.
struct PortReport {
  std::string name;
  std::string peer;
  BitRate rate = 0;
  uint64_t tx_packets = 0;
  uint64_t tx_bytes = 0;
  // These four leave out the warm-up.
  double busy = 0;
  uint64_t queue_mean = 0;
  uint64_t queue_p95 = 0;
  uint64_t queue_max = 0;
  uint64_t queue_peak = 0;
  Congestion congestion;
  std::map<std::string, uint64_t> drops_by_reason;
};

// A port of an adapter.
struct NodeReport {
  std::string name;
  uint64_t pauses_received = 0;
  uint64_t marks_received = 0;
  uint64_t cnps_sent = 0;
  uint64_t cnps_handled = 0;
  uint64_t retransmissions = 0;
  uint64_t timeouts = 0;
};

struct Series {
  std::string name;
  std::vector<double> values;
};

// A value for each interval of the run. The last interval may be shorter.
struct History {
  Duration interval{};
  std::vector<Series> traffic_gbps;
  std::vector<Series> flow_gbps;
  std::vector<Series> queue_bytes;  // The most in each interval, for the ports that had most.
  std::vector<double> pauses;
  std::vector<double> marks;
  std::vector<double> drops;
};

struct Report {
  std::string title;
  uint64_t seed = 0;
  size_t node_count = 0;
  size_t switch_count = 0;
  Duration step{};
  Duration warmup{};

  Outcome outcome = Outcome::kFinished;
  std::string verdict;                // The outcome as a sentence.
  std::vector<std::string> deadlock;  // The ports that wait for each other.
  std::vector<std::string> notes;
  Duration time{};
  uint64_t hops = 0;      // Times that a frame crossed a cable.
  Congestion congestion;  // Of all switch ports.
  uint64_t cnps = 0;
  uint64_t retransmissions = 0;

  std::vector<TrafficReport> traffic;
  std::vector<FlowReport> flows;
  // Only those that took part.
  std::vector<PortReport> ports;
  std::vector<NodeReport> nodes;
  History history;
};

// A long table is cut to its most telling rows, unless `all_rows`.
std::string to_text(const Report& report, bool all_rows = false);
std::string to_json(const Report& report);
// One page, which needs no other file and has no script.
std::string to_html(const Report& report, bool all_rows = false);

}  // namespace hicain::sim
