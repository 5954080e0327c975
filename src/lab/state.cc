// The state file, and how the state is shown.
#include "lab/state.h"

#include <nlohmann/json.hpp>

#include "fabric/client.h"
#include "lab/addresses.h"
#include "lab/errors.h"
#include "lab/files.h"

namespace hicain::lab {

using nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(Phase, {{Phase::kBooting, "booting"},
                                     {Phase::kRunning, "running"},
                                     {Phase::kPaused, "paused"},
                                     {Phase::kStopped, "stopped"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeState, number, foreign, pid, phase, resets, problem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LabState, supervisor, switch_exited, kernel, accelerator, nodes)

namespace {

std::string dump(const json& value) {
  return value.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

std::string link_state(const std::vector<std::string>& ports, const NodeState& node) {
  return node.number <= ports.size() ? ports[node.number - 1] : "down";
}

}  // namespace

std::string to_string(Phase phase) {
  return json(phase).get<std::string>();
}

std::string NodeState::device() const {
  return foreign ? kSoftRoceDevice : kAdapterDevice;
}

void write_state(const LabDir& dir, const LabState& state) {
  publish_text(dir.state_file(), dump(state));
}

LabState read_state(const LabDir& dir) {
  value_or_throw(dir.run_dir().check_owner());
  const json state = json::parse(read_text(dir.state_file()), nullptr, false);
  if (state.is_discarded() || !dir.supervisor()) {
    throw std::runtime_error(fmt::format(
        "no lab is running in {}; start one with `hicain up`, or name its directory with --run-dir or "
        "HICAIN_RUN_DIR",
        dir.run_dir().path().string()));
  }
  return state.get<LabState>();
}

std::vector<std::string> port_states(const LabDir& dir) {
  std::vector<std::string> states;
  for (const json& port : fabric::call(dir.run_dir(), {{"command", "port.list"}}).value_or(json::array())) {
    states.push_back(port.at("state").get<std::string>());
  }
  return states;
}

std::string status_json(const LabDir& dir) {
  const LabState state = read_state(dir);
  const std::vector<std::string> ports = port_states(dir);
  json nodes = json::array();
  for (const NodeState& node : state.nodes) {
    const std::filesystem::path folder = dir.node(node.number);
    nodes.push_back({{"name", node_name(node.number)},
                     {"kind", "vm"},
                     {"foreign", node.foreign},
                     {"state", node.phase},
                     {"resets", node.resets},
                     {"pid", node.phase == Phase::kStopped ? json() : json(node.pid)},
                     {"port", node.number - 1},
                     {"link", link_state(ports, node)},
                     {"address", node_address(node.number)},
                     {"device", node.device()},
                     {"qmp", (folder / kUserQmpSocket).string()},
                     {"console", (folder / kConsoleLog).string()},
                     {"qemu_log", (folder / kQemuLog).string()}});
  }
  const auto daemon = dir.run_dir().daemon();
  return dump({{"run_dir", dir.run_dir().path().string()},
               {"pid", state.supervisor},
               {"kernel", state.kernel},
               {"accelerator", state.accelerator},
               {"switch", {{"pid", daemon ? json(*daemon) : json()}, {"log", dir.switch_log().string()}}},
               {"nodes", nodes}});
}

std::string status_text(const LabDir& dir) {
  const LabState state = read_state(dir);
  const std::vector<std::string> ports = port_states(dir);
  const std::string run_dir = dir.run_dir().path();
  std::string text = fmt::format("Lab in {}: Linux {}, {}\n", run_dir, state.kernel,
                                 state.accelerator == "kvm" ? "KVM" : "software emulation");
  if (!dir.run_dir().daemon()) {
    text +=
        fmt::format("The switch is not running; start it with `hicain-vswitchd --run-dir {}`.\n", run_dir);
  }
  constexpr std::string_view kRow = "{:<8} {:<8} {:<5} {:<5} {:<11} {}\n";
  text += fmt::format(kRow, "NODE", "STATE", "PORT", "LINK", "ADDRESS", "DEVICE");
  for (const NodeState& node : state.nodes) {
    text += fmt::format(kRow, node_name(node.number), to_string(node.phase), node.number - 1,
                        link_state(ports, node), node_address(node.number), node.device());
  }
  return text;
}

}  // namespace hicain::lab
