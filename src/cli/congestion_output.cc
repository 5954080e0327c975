// Values are printed as the commands take them.
#include "cli/congestion_output.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/link_terms.h"
#include "base/quantity.h"
#include "cli/table.h"

namespace hicain::cli {
namespace {

using nlohmann::json;

std::string numbers(const json& object, const char* key, const char* if_empty = "-") {
  const auto list = object.at(key).get<std::vector<unsigned>>();
  return list.empty() ? if_empty : fmt::format("{}", fmt::join(list, ","));
}

// A size that may be left to the switch.
std::string chosen_size(const json& object, const std::string& key) {
  return text(object, key.c_str()) + (object.at(key + "_auto").get<bool>() ? " (auto)" : "");
}

std::string watchdog_of(const json& port) {
  return port.at("watchdog_ns") == 0 ? "off" : duration_text(port, "watchdog_ns");
}

std::string dscp_map_of(const json& port) {
  const Classifier classifier{.priority_of_dscp = port.at("dscp")};
  const auto& map = classifier.priority_of_dscp;
  Row changes;
  for (unsigned dscp = 0; dscp < kDscps; ++dscp) {
    if (map[dscp] != Classifier{}.priority_of_dscp[dscp])
      changes.push_back(fmt::format("{}:{}", dscp, map[dscp]));
  }
  return changes.empty() ? "DSCP/8" : fmt::format("{}, else DSCP/8", fmt::join(changes, ","));
}

void print_rows(const json& result, Row heading, Row (*describe)(const json&)) {
  std::vector<Row> rows = {std::move(heading)};
  for (const json& each : as_list(result)) rows.push_back(describe(each));
  print_table(rows);
}

}  // namespace

void print_lines(const json& ports) {
  print_rows(ports, {"PORT", "RATE", "DELAY"}, [](const json& port) -> Row {
    return {text(port, "name"), format_rate(port.at("rate")), duration_text(port, "delay_ns")};
  });
}

void print_pfc(const json& ports) {
  print_rows(ports, {"PORT", "PFC", "PRIORITIES", "PFC_TX", "PFC_RX", "PAUSING_PEER", "PAUSED_BY_PEER"},
             [](const json& port) -> Row {
               return {text(port, "name"),          port.at("enabled") ? "enabled" : "disabled",
                       numbers(port, "priorities"), text(port, "pfc_tx"),
                       text(port, "pfc_rx"),        numbers(port, "pausing"),
                       numbers(port, "paused")};
             });
}

void print_ecn(const json& ports) {
  print_rows(ports, {"PORT", "ECN", "THRESHOLD", "MAX_THRESHOLD", "PROBABILITY", "MARKED"},
             [](const json& port) -> Row {
               return {text(port, "name"),
                       port.at("enabled") ? "enabled" : "disabled",
                       text(port, "threshold"),
                       text(port, "max_threshold"),
                       fmt::format("{:g}%", port.at("probability").get<double>()),
                       text(port, "ecn_marked")};
             });
}

void print_qos(const json& ports) {
  print_rows(ports, {"PORT", "TRUST", "HEADROOM", "PAUSE_THRESHOLD", "WATCHDOG", "PRIORITY_OF_DSCP"},
             [](const json& port) -> Row {
               return {text(port, "name"),
                       text(port, "trust"),
                       chosen_size(port, "headroom"),
                       chosen_size(port, "pause_threshold"),
                       watchdog_of(port),
                       dscp_map_of(port)};
             });
}

void print_ets(const json& ports) {
  print_rows(ports, {"PORT", "WEIGHTS", "CLASSES", "STRICT_PRIORITIES"}, [](const json& port) -> Row {
    return {text(port, "name"), numbers(port, "weights"), numbers(port, "classes"), numbers(port, "strict")};
  });
}

void print_buffers(const json& switches) {
  print_rows(switches, {"SWITCH", "SIZE", "ALPHA", "QUEUED"}, [](const json& each) -> Row {
    return {text(each, "switch"), chosen_size(each, "size"),
            fmt::format("{:g}", each.at("alpha").get<double>()), text(each, "queued_bytes")};
  });
}

void print_dcqcn(const json& dcqcn) {
  fmt::print("The {} tuning, at {}:\n", text(dcqcn, "tuning"), format_rate(dcqcn.at("rate")));
  std::vector<Row> rows = {{"PARAMETER", "VALUE", "SET_BY"}};
  for (const DcqcnParameter& parameter : kDcqcnParameters) {
    const std::string name(parameter.name);
    const bool chosen = std::ranges::count(dcqcn.at("chosen").get<Row>(), name) != 0;
    rows.push_back({name, text(dcqcn.at("values"), name.c_str()), chosen ? "user" : "tuning"});
  }
  print_table(rows);
}

}  // namespace hicain::cli
