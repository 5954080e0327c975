// The `capture` command: asks the switch for frames, and writes them until it is told to stop.
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <csignal>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cli/capture_file.h"
#include "cli/commands.h"
#include "cli/or_throw.h"
#include "fabric/client.h"
#include "fabric/filter.h"
#include "fabric/pcapng.h"

namespace hicain::cli {
namespace {

using nlohmann::json;

constexpr size_t kBufferSize = size_t{1} << 20;
// After a signal, the frames on their way get this long. The timer repeats, so no wait can miss it.
constexpr itimerval kTimeToFinish = {.it_interval = {.tv_usec = 100'000}, .it_value = {.tv_sec = 3}};

struct Options {
  std::vector<std::string> ports;
  std::string path;
  std::optional<uint64_t> count;
  std::optional<std::string> filter;
};

struct Totals {
  uint64_t packets = 0;
  std::optional<uint64_t> missed;  // Known once the switch has ended the stream.
};

volatile std::sig_atomic_t stream_socket = -1;
volatile std::sig_atomic_t interrupted = 0;
volatile std::sig_atomic_t out_of_time = 0;

void on_signal(int signal) {
  const int saved_errno = errno;
  if (signal == SIGALRM) {
    out_of_time = 1;
  } else if (interrupted == 0) {
    interrupted = 1;
    ::shutdown(stream_socket, SHUT_WR);
    ::setitimer(ITIMER_REAL, &kTimeToFinish, nullptr);
  }
  errno = saved_errno;
}

void stop_on_signals(int socket) {
  stream_socket = socket;
  struct sigaction action{};
  action.sa_handler = on_signal;  // Without SA_RESTART, so that it interrupts a wait.
  for (const int signal : {SIGINT, SIGTERM, SIGALRM}) ::sigaction(signal, &action, nullptr);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);  // Respects nohup.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

// Returns whether it was the switch that ended the stream.
Result<bool> copy_stream(int socket, CaptureFile& file, Totals& totals) {
  std::vector<uint8_t> buffer(kBufferSize);
  size_t used = 0;
  while (out_of_time == 0) {
    const ssize_t size = ::recv(socket, &buffer[used], buffer.size() - used, 0);
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (size <= 0) return true;
    used += size;

    const auto whole = fabric::pcapng::scan(std::span(buffer).first(used));
    auto written = file.append(std::span(buffer).first(whole.size), [] { return out_of_time != 0; });
    totals.packets = file.packets();
    if (!written || !*written) return written;
    if (whole.missed) totals.missed = whole.missed;
    used -= whole.size;
    std::memmove(buffer.data(), buffer.data() + whole.size, used);
  }
  return false;
}

void report(const Options& options, const Globals& globals, const Totals& totals) {
  if (globals.json) {
    const json summary = {{"file", options.path},
                          {"packets", totals.packets},
                          {"missed", totals.missed ? json(*totals.missed) : json()}};
    fmt::print(options.path == "-" ? stderr : stdout, "{}\n",
               summary.dump(2, ' ', false, json::error_handler_t::replace));
    return;
  }
  fmt::print(stderr, "{} frame{} captured", totals.packets, totals.packets == 1 ? "" : "s");
  if (totals.missed > 0U) fmt::print(stderr, "; {} missed while the output was stalled", *totals.missed);
  fmt::print(stderr, "\n");
}

int capture(const Options& options, const Globals& globals) {
  json request = {{"command", "capture"}, {"ports", options.ports}};
  if (options.count) request["count"] = *options.count;
  if (options.filter) {
    request["filter"] = or_throw(fabric::compile_filter(*options.filter, link::LinkMode::kEthernet));
    if (const auto program = fabric::compile_filter(*options.filter, link::LinkMode::kInfiniBand)) {
      request["infiniband_filter"] = *program;
    }
  }
  auto client = or_throw(fabric::Client::connect(fabric::RunDir::resolve(globals.run_dir)));
  const json watched = or_throw(client.call(request)).at("ports");
  const size_t ports = watched.size();
  if (options.filter && !request.contains("infiniband_filter") &&
      std::ranges::none_of(watched, [](const json& port) { return port.at("mode") == "ETH"; })) {
    throw std::runtime_error(
        "the filter matches no InfiniBand packet; there it can test only bytes and lengths, as in "
        "'link[2:2] = 5' for DLID 5 or 'greater 300'");
  }

  // The file comes last, so that neither a mistake in the command nor an early signal leaves it empty.
  stop_on_signals(client.socket());
  CaptureFile file = or_throw(CaptureFile::open(options.path));
  fmt::print(stderr, "Capturing on {} port{}; Ctrl-C stops.\n", ports, ports == 1 ? "" : "s");

  Totals totals;
  const auto ended_by_switch = copy_stream(client.socket(), file, totals);
  report(options, globals, totals);
  if (or_throw(ended_by_switch) && interrupted == 0 && totals.packets != options.count) {
    fmt::print(stderr, "The switch has stopped.\n");
    return totals.missed ? 0 : 1;
  }
  return 0;
}

}  // namespace

void add_capture_command(Command program) {
  const auto options = std::make_shared<Options>();
  Command command = program.subcommand("capture", "Record frames as pcapng, for Wireshark", "Switch");
  command.option("PORT", options->ports, "Numbers, SWITCH:number or nodes' names (default: all)")
      .comma_separated();
  command.option("-w,--write", options->path, "The file to write, or - for standard output")
      .value_name("FILE")
      .required();
  command.option("-c,--count", options->count, "Stop after this many frames").value_name("N");
  command.option("-f,--filter", options->filter, "Only frames that match, such as 'udp port 4791'")
      .value_name("EXPR");
  command.action([options](const Globals& globals) { return capture(*options, globals); });
}

}  // namespace hicain::cli
