// What a simulation is to do: the lab, its traffic and the settings of the run, with every choice made.
#pragma once

#include <filesystem>
#include <optional>

#include "fabric/topology.h"

namespace hicain::sim {

inline constexpr BitRate kDefaultRate = 100 * kGbps;
inline constexpr Duration kDefaultDelay = std::chrono::microseconds(1);
inline constexpr Duration kUsualStep = std::chrono::microseconds(1);

inline constexpr size_t kMaxFlows = size_t{1} << 18;
// A queue pair each, whichever way they go.
inline constexpr size_t kMaxAdapterFlows = 65'000;
inline constexpr size_t kMaxTrafficEntries = 4096;
inline constexpr uint64_t kMaxFlowSize = uint64_t{1} << 40;
inline constexpr Duration kMaxSpan = std::chrono::seconds(60);

enum class Pattern : uint8_t { kFlow, kIncast, kAllToAll, kRingAllReduce };
inline constexpr auto kPatternNames =
    std::to_array<std::string_view>({"flow", "incast", "all-to-all", "ring-all-reduce"});

// One entry of the lab file's `traffic`.
struct TrafficPlan {
  std::string name;
  Pattern pattern = Pattern::kFlow;
  // What each flow sends. It ends when it has, or when its duration is over.
  std::optional<uint64_t> flow_bytes;
  std::optional<Duration> duration;
  // In a ring, a flow may run this far ahead of what its node has received.
  uint64_t chunk = 0;
  unsigned priority = 3;
  unsigned mtu = 4096;
  uint32_t message = 1 << 20;
  unsigned depth = 128;
  unsigned timeout = 14;  // As in a queue pair: 4.096 us times 2 to this power.
};

// RDMA writes on a reliable connection of their own.
struct FlowPlan {
  size_t traffic = 0;  // Its index in Scenario::traffic.
  fabric::AdapterPort from;
  fabric::AdapterPort to;
  Duration start{};
  // In a ring, the flow that passes on what this one brings.
  std::optional<size_t> successor;
};

struct Scenario {
  std::string title;
  fabric::Topology lab;  // Every port has a rate and a delay.
  std::vector<TrafficPlan> traffic;
  std::vector<FlowPlan> flows;
  uint64_t seed = 1;
  Duration step = kUsualStep;  // No cable is shorter.
  Duration warmup{};
};

// Options of the command line, which take the place of the file's settings.
struct Choices {
  std::optional<uint64_t> seed;
  std::optional<Duration> watchdog;
  bool no_pfc = false;
  bool no_ecn = false;
};

// A time, or "off".
Result<Duration> parse_watchdog(std::string_view text);

// An error reads "FILE:LINE: cause; suggestion".
Result<Scenario> make_scenario(fabric::Topology lab, const std::filesystem::path& path,
                               const Choices& choices = {});

}  // namespace hicain::sim
