// Checks management requests, carries them out and describes the result.
#include "fabric/api.h"

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace hicain::fabric {
namespace {

using nlohmann::json;
using Refusal = std::runtime_error;

constexpr int kMaxDepth = 8;
constexpr Duration kMaxDelay = std::chrono::seconds(10);

struct Call {
  Fabric& fabric;
  const json& request;
  std::vector<runtime::Fd> fds;
  std::optional<CaptureRequest> capture;
};

void require(const Result<>& result) {
  if (!result) throw Refusal(result.error());
}

std::string to_line(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

// Takes 3, "3", "port3", "port_3" and "node4", which all mean the same port.
Port& find_port(Fabric& fabric, const json& name) {
  const std::string given = name.is_string() ? name.get<std::string>() : name.dump();
  const std::string lowered = lower_case(given);
  std::string_view digits = lowered;
  const size_t first = digits.starts_with("node") ? 1 : 0;
  for (const std::string_view prefix : {"node", "port_", "port"}) {
    if (!digits.starts_with(prefix)) continue;
    digits.remove_prefix(prefix.size());
    break;
  }
  size_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  const size_t count = fabric.ports().size();
  if (error != std::errc{} || end != digits.end() || number < first || number - first >= count) {
    throw Refusal(fmt::format("there is no port '{:.40}'; give a number from 0 to {}, or node1 to node{}",
                              given, count - 1, count));
  }
  return fabric.ports()[number - first];
}

Port& port_of(const Call& call) {
  if (!call.request.contains("port")) throw Refusal("the request needs a \"port\"");
  return find_port(call.fabric, call.request["port"]);
}

uint64_t whole_number(const json& request, const char* key, uint64_t absent) {
  if (!request.contains(key)) return absent;
  if (!request[key].is_number_unsigned()) throw Refusal(fmt::format("\"{}\" must be a whole number", key));
  return request[key].get<uint64_t>();
}

double chance(const json& request, const char* key) {
  if (!request.contains(key)) return 0;
  const double value = request[key].is_number() ? request[key].get<double>() : -1;
  if (value < 0 || value > 1) throw Refusal(fmt::format("\"{}\" must be a chance from 0 to 1", key));
  return value;
}

json describe_faults(Port& port) {
  const FaultSettings& faults = port.faults();
  if (!faults.any()) return nullptr;
  return {{"drop", faults.drop},       {"corrupt", faults.corrupt},        {"duplicate", faults.duplicate},
          {"reorder", faults.reorder}, {"delay_ns", faults.delay.count()}, {"seed", faults.seed}};
}

json describe_counters(Fabric& fabric, Port& port) {
  const switching::PortCounters& counters = fabric.core().counters(port.id());
  const FaultCounters& faults = port.fault_counters();
  json reasons = {{"fault_drop", faults.dropped}, {"fault_fcs", faults.fcs_errors}};
  for (size_t reason = 0; reason < counters.drops.size(); ++reason) {
    reasons[std::string(switching::kDropNames[reason])] = counters.drops[reason];
  }
  uint64_t drops = 0;
  for (const json& count : reasons) drops += count.get<uint64_t>();

  const std::initializer_list<std::pair<const char*, uint64_t>> numbers = {
      {"port", port.id()},
      {"rx_packets", counters.rx_packets},
      {"rx_bytes", counters.rx_bytes},
      {"tx_packets", counters.tx_packets},
      {"tx_bytes", counters.tx_bytes},
      {"drops", drops},
      {"rx_flooded", counters.rx_flooded},
      {"rx_link_local", counters.rx_link_local},
      {"tx_waits", counters.tx_waits},
      {"fdb_full", counters.fdb_full},
      // A port with no rate limit pushes back by credit, so it neither marks nor pauses.
      {"ecn_marked", 0},
      {"pfc_tx", 0},
      {"pfc_rx", counters.pfc_rx},
      {"link_errors", port.counters().link_errors},
      {"refused_clients", port.counters().refused_clients},
      {"fault_corrupted", faults.corrupted},
      {"fault_duplicated", faults.duplicated},
      {"fault_reordered", faults.reordered},
      {"fault_delayed", faults.delayed}};
  json result = {{"drop_reasons", std::move(reasons)}};
  for (const auto& [name, number] : numbers) result[name] = number;
  return result;
}

json describe_port(Fabric& fabric, Port& port) {
  constexpr std::array kClientNames = {"none", "adapter", "frames", "stream", "tap"};
  return {{"port", port.id()},
          {"state", fabric.core().up(port.id()) ? "up" : "down"},
          {"enabled", fabric.core().enabled(port.id())},
          {"mode", "ETH"},
          {"client", kClientNames.at(static_cast<size_t>(port.client()))},
          {"pid", port.client_pid() != 0 ? json(port.client_pid()) : json()},
          {"tap", port.tap_name().empty() ? json() : json(port.tap_name())},
          {"faults", describe_faults(port)}};
}

json list_ports(Call& call) {
  json ports = json::array();
  for (Port& port : call.fabric.ports()) ports.push_back(describe_port(call.fabric, port));
  return ports;
}

json show_port(Call& call) {
  Port& port = port_of(call);
  json result = describe_port(call.fabric, port);
  result["counters"] = describe_counters(call.fabric, port);
  return result;
}

template <bool kEnabled>
json enable_port(Call& call) {
  port_of(call).set_enabled(kEnabled);
  return show_port(call);
}

json attach_tap(Call& call) {
  if (call.fds.size() != 1) throw Refusal("send the tap's descriptor with the request, as SCM_RIGHTS");
  require(port_of(call).attach_tap(std::move(call.fds.front())));
  return show_port(call);
}

json detach_tap(Call& call) {
  require(port_of(call).detach_tap());
  return show_port(call);
}

json set_faults(Call& call) {
  const json& request = call.request;
  const uint64_t delay = whole_number(request, "delay_ns", 0);
  if (delay > static_cast<uint64_t>(kMaxDelay.count())) throw Refusal("the delay may be 10 s at most");
  port_of(call).set_faults({.drop = chance(request, "drop"),
                            .corrupt = chance(request, "corrupt"),
                            .duplicate = chance(request, "duplicate"),
                            .reorder = chance(request, "reorder"),
                            .delay = Duration(delay),
                            .seed = whole_number(request, "seed", FaultSettings{}.seed)});
  return show_port(call);
}

json clear_faults(Call& call) {
  port_of(call).set_faults({});
  return show_port(call);
}

// Clearing returns the counts that it clears, so that a client that adds them up loses none.
json read_stats(Call& call) {
  const bool clear = call.request.value("clear", false);
  const auto read = [&](Port& port) {
    json counters = describe_counters(call.fabric, port);
    if (clear) port.clear_counters();
    return counters;
  };
  if (call.request.contains("port")) return read(port_of(call));
  json all = json::array();
  for (Port& port : call.fabric.ports()) all.push_back(read(port));
  return all;
}

json show_fdb(Call& call) {
  const Time now = runtime::now();
  json entries = json::array();
  for (const auto& entry : call.fabric.core().fdb().list(now)) {
    entries.push_back({{"mac", fmt::format("{:02x}", fmt::join(entry.mac, ":"))},
                       {"vlan", entry.vlan},
                       {"port", entry.port},
                       {"age", std::chrono::floor<std::chrono::seconds>(now - entry.last_seen).count()}});
  }
  return entries;
}

json start_capture(Call& call) {
  std::vector<switching::PortId> ports;
  for (const json& name : call.request.value("ports", json::array())) {
    ports.push_back(find_port(call.fabric, name).id());
  }
  std::ranges::sort(ports);
  ports.erase(std::unique(ports.begin(), ports.end()), ports.end());
  if (ports.empty()) {
    for (const Port& port : call.fabric.ports()) ports.push_back(port.id());
  }
  const uint64_t count = whole_number(call.request, "count", UINT64_MAX);
  if (count == 0) throw Refusal("the count must be at least 1");
  auto filter = Filter::load(call.request.value("filter", FilterProgram{}));
  if (!filter) throw Refusal(filter.error());
  call.capture.emplace(CaptureRequest{.ports = ports, .filter = std::move(*filter), .count = count});
  return {{"ports", ports}};
}

struct Command {
  std::string_view name;
  json (*run)(Call&);
  std::vector<std::string_view> fields;
};

const Command& find_command(const json& request) {
  static const std::vector<Command> kCommands = {
      {"port.list", list_ports, {}},
      {"port.show", show_port, {"port"}},
      {"port.up", enable_port<true>, {"port"}},
      {"port.down", enable_port<false>, {"port"}},
      {"port.attach", attach_tap, {"port"}},
      {"port.detach", detach_tap, {"port"}},
      {"fault.set", set_faults, {"port", "drop", "corrupt", "duplicate", "reorder", "delay_ns", "seed"}},
      {"fault.clear", clear_faults, {"port"}},
      {"stats", read_stats, {"port", "clear"}},
      {"fdb.show", show_fdb, {}},
      {"capture", start_capture, {"ports", "count", "filter"}}};

  const std::string name = lower_case(request.is_object() ? request.value("command", "") : "");
  const auto command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    std::string names;
    for (const Command& known : kCommands) names += fmt::format(" {}", known.name);
    throw Refusal("a request is an object whose \"command\" is one of:" + names);
  }
  // A misspelt field would otherwise be taken for an absent one.
  for (const auto& field : request.items()) {
    if (field.key() != "command" && std::ranges::count(command->fields, field.key()) == 0) {
      throw Refusal(fmt::format("{} has no field \"{:.40}\"; it takes [{}]", name, field.key(),
                                fmt::join(command->fields, ", ")));
    }
  }
  return *command;
}

bool limit_depth(int depth, json::parse_event_t /*event*/, json& /*value*/) {
  if (depth > kMaxDepth) throw Refusal(fmt::format("the request is nested over {} deep", kMaxDepth));
  return true;
}

}  // namespace

Answer answer_request(Fabric& fabric, std::string_view line, std::vector<runtime::Fd> fds) {
  try {
    const json request = json::parse(line, limit_depth);
    Call call{.fabric = fabric, .request = request, .fds = std::move(fds)};
    json reply;
    reply["result"] = find_command(request).run(call);
    return {.line = to_line(reply), .capture = std::move(call.capture)};
  } catch (const json::exception& error) {
    return {.line = error_line(fmt::format("bad request: {:.200}", error.what()))};
  } catch (const Refusal& refusal) {
    return {.line = error_line(refusal.what())};
  }
}

std::string error_line(std::string_view message) {
  return to_line({{"error", message}});
}

}  // namespace hicain::fabric
