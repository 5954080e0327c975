// mlnx_qos: sets an interface's PFC, traffic classes, DSCP map, rate limits and buffers, and shows them.
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tools/mlnx_qos/options.h"
#include "tools/mlnx_qos/report.h"

namespace hicain::dcb {
namespace {

template <typename T, typename Field>
bool take(const List<T>& list, Field& field) {
  if (list) std::ranges::copy(*list, std::begin(field));
  return list.has_value();
}

// Returns whether the options change it.
bool change_ets(const Options& options, ieee_ets& ets) {
  bool changed = take(options.class_of_priority, ets.prio_tc);
  changed |= take(options.algorithms, ets.tc_tsa);
  changed |= take(options.shares, ets.tc_tx_bw);
  if (!changed) return false;

  unsigned total = 0;
  for (unsigned index = 0; index < kClasses; ++index) {
    if (ets.tc_tsa[index] != IEEE_8021QAZ_TSA_ETS) {
      if (options.shares && ets.tc_tx_bw[index] != 0) {
        throw std::runtime_error(
            fmt::format("--tcbw: class {} can have a share only if --tsa makes it ets", index));
      }
      ets.tc_tx_bw[index] = 0;
    }
    total += ets.tc_tx_bw[index];
  }
  if (total != 100 && std::ranges::count(ets.tc_tsa, IEEE_8021QAZ_TSA_ETS) > 0) {
    throw std::runtime_error(fmt::format("--tcbw: the ets classes' shares add up to {}, not 100", total));
  }
  return true;
}

void change_dscp_entries(const Options& options, Interface& interface) {
  const auto flush = [&] { interface.remove(interface.read().dscp_entries); };
  for (const auto& [action, entry] : options.dscp_changes) {
    switch (action) {
      case DscpChange::kSet: interface.add({&entry, 1}); break;
      case DscpChange::kDelete: interface.remove({&entry, 1}); break;
      case DscpChange::kFlush: flush();
    }
  }
  if (options.trust_dscp == false) flush();
  if (options.trust_dscp == true && interface.read().dscp_entries.empty()) {
    std::vector<dcb_app> entries;
    entries.reserve(kDscps);
    for (uint16_t dscp = 0; dscp < kDscps; ++dscp) {
      entries.push_back({IEEE_8021QAZ_APP_SEL_DSCP, static_cast<uint8_t>(dscp / kClasses), dscp});
    }
    interface.add(entries);
  }
}

void run(const Options& options) {
  Interface interface(options.interface);
  if (options.host_controls) {
    interface.set_dcbx(DCB_CAP_DCBX_VER_IEEE |
                       (*options.host_controls ? DCB_CAP_DCBX_HOST : DCB_CAP_DCBX_LLD_MANAGED));
  }
  // Those that can be refused come first.
  Settings settings = interface.read();
  const bool new_ets = change_ets(options, settings.ets);
  bool new_buffers = take(options.buffer_of_priority, settings.buffers.prio2buffer);
  new_buffers |= take(options.buffer_sizes, settings.buffers.buffer_size);
  if (new_buffers) interface.set(settings.buffers);
  if (take(options.max_kbps, settings.max_rates.tc_maxrate)) interface.set(settings.max_rates);
  if (new_ets) interface.set(settings.ets);
  change_dscp_entries(options, interface);
  if (options.pfc) {
    settings.pfc.pfc_en = 0;
    for (unsigned priority = 0; priority < kClasses; ++priority) {
      settings.pfc.pfc_en |= (*options.pfc)[priority] << priority;
    }
    interface.set(settings.pfc);
  }
  print_report(interface.read(), options.all_classes);
}

}  // namespace
}  // namespace hicain::dcb

int main(int argc, char** argv) {
  try {
    if (const auto options = hicain::dcb::parse_options(argc, argv)) hicain::dcb::run(*options);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "mlnx_qos: {}\n", error.what());
    return 1;
  }
}
