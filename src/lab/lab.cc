// Forks a lab's supervisor, waits for the lab to work, and stops it.
#include "lab/lab.h"

#include <iostream>
#include <list>
#include <random>

#include "lab/addresses.h"
#include "lab/files.h"
#include "lab/node_ports.h"
#include "lab/remote_command.h"
#include "lab/signals.h"
#include "lab/sockets.h"
#include "lab/state.h"
#include "lab/supervisor.h"

namespace hicain::lab {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kBootPatience = 120s;
constexpr auto kBootPatiencePerNode = 20s;
constexpr auto kProgressInterval = 10s;

void send_order(const runtime::Fd& lifeline, Order order) {
  send(lifeline.get(), &order, sizeof order, MSG_NOSIGNAL);
}

// The logs go when a failed start is rolled back, so the message carries their ends.
std::string quote_log(const fs::path& log) {
  constexpr std::size_t kQuotedBytes = 3000;
  const std::string text = read_text(log);
  if (text.empty()) return {};
  return fmt::format("\n--- {} ---\n{}", log.filename().string(),
                     printable(text.substr(text.size() - std::min(text.size(), kQuotedBytes))));
}

[[noreturn]] void node_failed(const LabDir& dir, unsigned node, const std::string& what) {
  throw std::runtime_error(fmt::format("{} {}{}{}", node_name(node), printable(what),
                                       quote_log(dir.node(node) / kQemuLog),
                                       quote_log(dir.node(node) / kConsoleLog)));
}

// Throws if one of them never will be running.
std::vector<unsigned> nodes_still_booting(const LabDir& dir) {
  if (!dir.supervisor()) throw std::runtime_error("the lab was stopped while it was starting");
  const LabState state = read_state(dir);
  if (state.switch_exited) throw std::runtime_error("the switch stopped" + quote_log(dir.switch_log()));
  std::vector<unsigned> booting;
  for (const NodeState& node : state.nodes) {
    if (node.phase == Phase::kStopped) node_failed(dir, node.number, "stopped while it was booting");
    if (node.resets > 0) node_failed(dir, node.number, "crashed while it was booting");
    if (!node.problem.empty()) node_failed(dir, node.number, "could not be set up: " + node.problem);
    if (node.phase != Phase::kRunning) booting.push_back(node.number);
  }
  return booting;
}

// Refuses at once, and not after minutes spent on the guest image.
void check_vacant(const LabDir& dir) {
  value_or_throw(dir.run_dir().check_owner());
  dir.throw_if_running();
  if (const auto daemon = dir.run_dir().daemon(); daemon && !dir.exists()) {
    throw std::runtime_error(fmt::format(
        "a switch is already running in {} (process {}); stop it, or choose another directory with --run-dir",
        dir.run_dir().path().string(), *daemon));
  }
}

int await_forwarding_signals(const Arguments& arguments) {
  SignalReader signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
  const Process command = spawn(arguments, {.signal_when_orphaned = SIGKILL});
  while (!command.ends_within(0ms)) {
    Poller poller;
    poller.watch(command.fd(), POLLIN, [] {});
    poller.watch(signals.fd(), POLLIN, [&] {
      // The terminal sends Ctrl-C to the command as well, but a hang-up perhaps only to us.
      const auto info = signals.take();
      if (info && (info->ssi_code != SI_KERNEL || info->ssi_signo == SIGHUP))
        command.signal(static_cast<int>(info->ssi_signo));
    });
    poller.wait();
  }
  while (signals.take()) {
  }
  return command.reap();
}

}  // namespace

Lab::Lab(LabDir dir, const LabOptions& options) : dir_(std::move(dir)), topology_(options.topology) {
  check_vacant(dir_);
  const VmPlan plan = make_vm_plan(options);
  check_vacant(dir_);
  std::cerr << fmt::format("Starting {} VM{} with Linux {} ...\n", topology_.nodes.size(),
                           topology_.nodes.size() == 1 ? "" : "s", plan.image.release);

  SocketPair lifeline = make_socket_pair();
  const pid_t pid = fork();
  if (pid < 0) throw_errno("cannot start the lab");
  if (pid == 0) supervise(dir_, plan, std::move(lifeline.theirs));
  lifeline.theirs = {};
  lifeline_ = std::move(lifeline.ours);
  supervisor_.emplace(pid);

  std::string refusal(4096, '\0');
  const ssize_t length =
      TEMP_FAILURE_RETRY(recv(lifeline_.get(), refusal.data(), refusal.size(), MSG_WAITALL));
  if (length > 0) throw std::runtime_error(refusal.substr(0, length));
}

Lab::~Lab() {
  lifeline_ = {};
  if (supervisor_) supervisor_->reap();
}

void Lab::await_boot() const {
  std::vector<unsigned> booting = nodes_still_booting(dir_);
  const auto patience = kBootPatience + kBootPatiencePerNode * booting.size();
  for (auto waited = kProgressInterval;; waited += kProgressInterval) {
    if (wait_until(kProgressInterval, [&] { return (booting = nodes_still_booting(dir_)).empty(); })) return;
    if (waited >= patience)
      node_failed(dir_, booting.front(), fmt::format("did not boot within {} s", waited.count()));
    std::cerr << fmt::format("  {} still booting after {} s\n", booting.size(), waited.count());
  }
}

void Lab::await_ready() const {
  await_boot();
  const std::vector<std::vector<Arguments>> commands = readiness_checks(topology_);
  std::list<std::pair<unsigned, RemoteCommand>> checks;
  for (unsigned node = 1; node <= commands.size(); ++node) {
    for (const Arguments& command : commands[node - 1]) {
      checks.emplace_back(std::piecewise_construct, std::tuple(node),
                          std::forward_as_tuple(dir_, node, CommandSpec{.arguments = command}));
    }
  }
  for (auto& [node, check] : checks) {
    const Captured result = check.finish(120s);
    if (result.status != 0) node_failed(dir_, node, "cannot use the fabric: " + result.output);
  }
}

void Lab::detach() {
  send_order(lifeline_, Order::kDetach);
  supervisor_.reset();
}

void Lab::keep_logs() {
  send_order(lifeline_, Order::kKeepLogs);
  if (!dir_.exists()) return;
  std::cerr << fmt::format("hicain: the lab's logs are in {}\n", dir_.path().string());
}

LabDir fresh_lab_dir() {
  // Only a name: the supervisor makes the directory, so nothing is left if we die before it starts.
  std::random_device random;
  const fs::path path =
      fs::temp_directory_path() / fmt::format("hicain-{:08x}{:04x}", random(), random() & 0xffff);
  return LabDir(fabric::RunDir::resolve(path));
}

bool stop_lab(const LabDir& dir) {
  value_or_throw(dir.run_dir().check_owner());
  if (!dir.exists()) return false;
  if (const auto supervisor = dir.supervisor()) {
    if (*supervisor <= 0) throw std::runtime_error("the lab runs in another container; stop it from there");
    Process(*supervisor).terminate(15s);
  }
  if (dir.exists()) {
    const runtime::Fd claim = dir.claim();
    dir.remove();
  }
  return true;
}

int run_with_lab(const LabDir& dir, const LabOptions& options, const Arguments& arguments) {
  Lab lab(dir, options);
  try {
    lab.await_ready();
    setenv("HICAIN_RUN_DIR", dir.run_dir().path().c_str(), 1);
    // So that the command finds `hicain` even when we were started by our path.
    const char* path = std::getenv("PATH");
    setenv("PATH",
           fmt::format("{}:{}", path == nullptr ? "/usr/bin:/bin" : path,
                       program_path("hicain").parent_path().string())
               .c_str(),
           1);
    const int status = await_forwarding_signals(arguments);
    if (status != 0) lab.keep_logs();
    return status;
  } catch (...) {
    lab.keep_logs();
    throw;
  }
}

}  // namespace hicain::lab
