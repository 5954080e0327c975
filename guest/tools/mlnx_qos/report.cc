#include "tools/mlnx_qos/report.h"

#include <fmt/format.h>

#include <algorithm>

namespace hicain::dcb {
namespace {

constexpr size_t kDscpsInLine = 8;

void print_trust(std::span<const dcb_app> entries) {
  fmt::print("Priority trust state: {}\n", entries.empty() ? "pcp" : "dscp\ndscp2prio mapping:");
  for (unsigned priority = 0; priority < kClasses; ++priority) {
    std::vector<uint16_t> dscps;
    for (const dcb_app& entry : entries) {
      if (entry.priority == priority) dscps.push_back(entry.protocol);
    }
    for (size_t first = 0; first < dscps.size(); first += kDscpsInLine) {
      const auto line = std::span(dscps).subspan(first, std::min(kDscpsInLine, dscps.size() - first));
      fmt::print("\tprio:{} dscp:{:02},\n", priority, fmt::join(line, ","));
    }
  }
  fmt::print("default priority:\n");
}

void print_pfc(const ieee_pfc& pfc, const dcbnl_buffer& buffers) {
  fmt::print("Receive buffer size (bytes): {},max_buffer_size={}\n", fmt::join(buffers.buffer_size, ","),
             buffers.total_size);
  fmt::print("Cable len: {}\nPFC configuration:\n", pfc.delay);
  fmt::print("\tpriority    0   1   2   3   4   5   6   7\n\tenabled     ");
  for (unsigned priority = 0; priority < kClasses; ++priority)
    fmt::print("{:<4}", pfc.pfc_en >> priority & 1);
  fmt::print("\n\tbuffer      {:<4}\n", fmt::join(buffers.prio2buffer, ""));
}

std::string algorithm_of(const ieee_ets& ets, unsigned index) {
  switch (ets.tc_tsa[index]) {
    case IEEE_8021QAZ_TSA_ETS: return fmt::format("ets, bw: {}%", ets.tc_tx_bw[index]);
    case IEEE_8021QAZ_TSA_STRICT: return "strict";
    case IEEE_8021QAZ_TSA_VENDOR: return "vendor";
    default: return "unknown";
  }
}

// NVIDIA's tool always shows one decimal, which would hide a finer limit.
std::string limit_of(uint64_t kbps) {
  if (kbps == 0) return "unlimited";
  const double gbps = static_cast<double>(kbps) / kKbpsInGbps;
  return kbps % 100'000 == 0 ? fmt::format("{:.1f} Gbps", gbps) : fmt::format("{} Gbps", gbps);
}

void print_class(const Settings& settings, unsigned index) {
  fmt::print("tc: {} ratelimit: {}, tsa: {}\n", index, limit_of(settings.max_rates.tc_maxrate[index]),
             algorithm_of(settings.ets, index));
  for (unsigned priority = 0; priority < kClasses; ++priority) {
    if (settings.ets.prio_tc[priority] == index) fmt::print("\t priority:  {}\n", priority);
  }
}

}  // namespace

void print_report(const Settings& settings, bool all_classes) {
  fmt::print("DCBX mode: {} controlled\n", (settings.dcbx & DCB_CAP_DCBX_HOST) != 0 ? "OS" : "Firmware");
  print_trust(settings.dscp_entries);
  print_pfc(settings.pfc, settings.buffers);
  for (unsigned index = 0; index < kClasses; ++index) {
    if (all_classes || std::ranges::count(settings.ets.prio_tc, index) > 0) print_class(settings, index);
  }
}

}  // namespace hicain::dcb
