// The tables and lines that the switch commands print.
#include "cli/switch_output.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/quantity.h"

namespace hicain::cli {
namespace {

using nlohmann::json;
using Row = std::vector<std::string>;

void print_table(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:{}}  ", row[column], widths[column]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string text(const json& object, const char* key) {
  const json& value = object.at(key);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string state_of(const json& port) {
  return port.at("enabled").get<bool>() ? text(port, "state") : "down (disabled)";
}

std::string client_of(const json& port) {
  if (!port.at("tap").is_null()) return "tap " + text(port, "tap");
  if (port.at("pid").is_null()) return text(port, "client");
  return fmt::format("{} (process {})", text(port, "client"), text(port, "pid"));
}

std::string faults_of(const json& port) {
  const json& faults = port.at("faults");
  if (faults.is_null()) return "none";
  std::string list;
  for (const char* kind : {"drop", "corrupt", "duplicate", "reorder"}) {
    const auto chance = faults.at(kind).get<double>();
    if (chance > 0) list += fmt::format("{} {:g}%, ", kind, 100 * chance);
  }
  const Duration delay(faults.at("delay_ns").get<int64_t>());
  if (delay > Duration{}) list += fmt::format("delay {}, ", format_duration(delay));
  return list + "seed " + text(faults, "seed");
}

// Reads "3 (runt 1, same_port 2)".
std::string drops_of(const json& counters) {
  Row reasons;
  for (const auto& reason : counters.at("drop_reasons").items()) {
    if (reason.value() != 0) reasons.push_back(reason.key() + " " + reason.value().dump());
  }
  return reasons.empty() ? "0" : fmt::format("{} ({})", text(counters, "drops"), fmt::join(reasons, ", "));
}

// The traffic first, then the rest by name.
void add_counter_rows(std::vector<Row>& rows, json counters) {
  for (const char* name : {"rx_packets", "rx_bytes", "tx_packets", "tx_bytes"}) {
    rows.push_back({name, text(counters, name)});
    counters.erase(name);
  }
  rows.push_back({"drops", drops_of(counters)});
  for (const char* name : {"port", "drops", "drop_reasons"}) counters.erase(name);
  for (const auto& counter : counters.items()) rows.push_back({counter.key(), counter.value().dump()});
}

}  // namespace

void print_port_table(const json& ports) {
  std::vector<Row> rows = {{"PORT", "STATE", "MODE", "CLIENT", "FAULTS"}};
  for (const json& port : ports) {
    rows.push_back(
        {text(port, "port"), state_of(port), text(port, "mode"), client_of(port), faults_of(port)});
  }
  print_table(rows);
}

void print_port(const json& port) {
  std::vector<Row> rows = {{"port", text(port, "port")},
                           {"state", state_of(port)},
                           {"mode", text(port, "mode")},
                           {"client", client_of(port)},
                           {"faults", faults_of(port)}};
  add_counter_rows(rows, port.at("counters"));
  print_table(rows);
}

void print_port_state(const json& port) {
  fmt::print("port {}: {}, client {}\n", text(port, "port"), state_of(port), client_of(port));
}

void print_port_faults(const json& port) {
  fmt::print("port {}: faults{}: {}\n", text(port, "port"),
             port.at("faults").is_null() ? "" : " in each direction", faults_of(port));
}

void print_stats(const json& stats) {
  if (stats.is_object()) {
    std::vector<Row> rows = {{"port", text(stats, "port")}};
    add_counter_rows(rows, stats);
    return print_table(rows);
  }
  std::vector<Row> rows = {{"PORT", "RX_PACKETS", "RX_BYTES", "TX_PACKETS", "TX_BYTES", "DROPS"}};
  for (const json& port : stats) {
    rows.push_back({text(port, "port"), text(port, "rx_packets"), text(port, "rx_bytes"),
                    text(port, "tx_packets"), text(port, "tx_bytes"), drops_of(port)});
  }
  print_table(rows);
}

void print_fdb(const json& entries) {
  std::vector<Row> rows = {{"MAC", "VLAN", "PORT", "AGE"}};
  for (const json& entry : entries) {
    rows.push_back({text(entry, "mac"), entry.at("vlan") == 0 ? "-" : text(entry, "vlan"),
                    text(entry, "port"), text(entry, "age") + "s"});
  }
  print_table(rows);
}

}  // namespace hicain::cli
