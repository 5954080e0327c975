// Writes the settings of ports, buffers and DCQCN so that they read back the same.
#include <fmt/format.h>

#include "base/quantity.h"
#include "fabric/port_settings.h"

namespace hicain::fabric {
namespace {

using switching::PortSettings;
using yaml::braced;
using Entries = std::vector<std::string>;

std::string size_text(std::optional<size_t> size) {
  return size ? format_size(*size) : "auto";
}

std::string ecn_text(const switching::Ecn& ecn) {
  return fmt::format("{{{}threshold: {}, max_threshold: {}, probability: {:.15g}%}}",
                     ecn.enabled ? "" : "enabled: false, ", format_size(ecn.min_bytes),
                     format_size(ecn.max_bytes), ecn.probability * 100);
}

Entries qos_entries(const PortSettings& settings, const PortSettings& base) {
  Entries entries;
  const Classifier& classifier = settings.qos.classifier;
  if (classifier.trust != base.qos.classifier.trust)
    entries.push_back(fmt::format("trust: {}", kTrustNames[static_cast<size_t>(classifier.trust)]));
  Entries map;
  for (unsigned dscp = 0; dscp < kDscps; ++dscp) {
    const unsigned priority = classifier.priority_of_dscp[dscp];
    if (priority != base.qos.classifier.priority_of_dscp[dscp])
      map.push_back(fmt::format("{}: {}", dscp, priority));
  }
  if (!map.empty()) entries.push_back("dscp: " + braced(map));
  if (settings.headroom != base.headroom) entries.push_back("headroom: " + size_text(settings.headroom));
  if (settings.pause_threshold != base.pause_threshold)
    entries.push_back("pause_threshold: " + size_text(settings.pause_threshold));
  if (settings.watchdog != base.watchdog)
    entries.push_back("watchdog: " + format_exact_duration(settings.watchdog));
  return entries;
}

std::string ets_text(const Ets& ets, const Ets& base) {
  std::string weights = fmt::format("[{}]", fmt::join(ets.weight, ", "));
  if (ets.class_of == base.class_of) return weights;
  return fmt::format("{{weights: {}, classes: [{}]}}", weights, fmt::join(ets.class_of, ", "));
}

}  // namespace

Entries write_port_settings(const PortSettings& settings, const PortSettings& base) {
  Entries entries;
  if (settings.line.rate != base.line.rate) entries.push_back("rate: " + format_rate(settings.line.rate));
  if (settings.line.delay != base.line.delay)
    entries.push_back("delay: " + format_exact_duration(settings.line.delay));
  if (settings.qos.pfc != base.qos.pfc)
    entries.push_back(fmt::format("pfc: [{}]", fmt::join(list_of(settings.qos.pfc), ", ")));
  if (settings.ecn != base.ecn) entries.push_back("ecn: " + ecn_text(settings.ecn));
  if (const Entries qos = qos_entries(settings, base); !qos.empty()) entries.push_back("qos: " + braced(qos));
  if (settings.qos.ets != base.qos.ets) entries.push_back("ets: " + ets_text(settings.qos.ets, base.qos.ets));
  return entries;
}

std::string write_buffer(const switching::BufferSettings& buffer) {
  return fmt::format("buffer: {{size: {}, alpha: {}}}", size_text(buffer.size), buffer.alpha);
}

std::string write_dcqcn(const DcqcnSettings& dcqcn) {
  Entries entries = {fmt::format("tuning: {}", kTuningNames[static_cast<size_t>(dcqcn.tuning)])};
  for (size_t index = 0; index < dcqcn.chosen.size(); ++index) {
    if (const auto value = dcqcn.chosen[index])
      entries.push_back(fmt::format("{}: {}", kDcqcnParameters[index].name, *value));
  }
  return "dcqcn: " + braced(entries);
}

std::vector<unsigned> list_of(Priorities priorities) {
  std::vector<unsigned> list;
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    if ((priorities >> priority & 1) != 0) list.push_back(priority);
  }
  return list;
}

std::string dscps_of(const Classifier& classifier, unsigned priority) {
  const auto& map = classifier.priority_of_dscp;
  Entries runs;
  for (unsigned first = 0, end = 1; first < kDscps; first = end++) {
    while (end < kDscps && map[end] == map[first]) ++end;
    if (map[first] == priority)
      runs.push_back(end == first + 1 ? std::to_string(first) : fmt::format("{}-{}", first, end - 1));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

}  // namespace hicain::fabric
