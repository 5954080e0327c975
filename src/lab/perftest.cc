// perftest's command lines and result tables.
//
// perftest turns cycles into time with a CPU frequency that it samples for a fifth of a second, which a
// busy host can spoil. So latencies are read in cycles, and a rate must agree with the run's duration.
#include "lab/perftest.h"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <sstream>

namespace hicain::lab::perftest {
namespace {

constexpr double kClockTolerance = 0.05;
constexpr const char* kLatencyIterations = "1000";

enum Column { kBytes, kIterations };
enum RateColumn { kMillionsPerSecond = 4, kRateColumns };
enum LatencyColumn { kTypical = 4, kAverage = 5, kPercentile99 = 7, kLatencyColumns = 9 };

template <typename T>
std::vector<T> split(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<T>(stream), std::istream_iterator<T>()};
}

// The line of numbers under the heading that starts with #bytes.
std::vector<double> result_line(const std::string& output, std::size_t columns) {
  if (const std::size_t heading = output.find("#bytes"); heading != std::string::npos) {
    std::istringstream lines(output.substr(heading));
    for (std::string line; std::getline(lines, line);) {
      std::vector<double> numbers = split<double>(line);
      if (numbers.size() == columns && numbers[kBytes] >= 0 && numbers[kIterations] > 0) return numbers;
    }
  }
  throw std::runtime_error("perftest printed no result:\n" + output);
}

Sample make_sample(const std::vector<double>& line) {
  return {.messages = static_cast<std::uint64_t>(line[kIterations]),
          .message_bytes = static_cast<std::uint64_t>(line[kBytes])};
}

Sample parse_messages_per_second(const std::string& output, unsigned seconds) {
  const std::vector<double> line = result_line(output, kRateColumns);
  Sample sample = make_sample(line);
  sample.value = line[kMillionsPerSecond] * 1e6;
  const double claimed_seconds = line[kIterations] / sample.value;
  if (!(std::abs(claimed_seconds / seconds - 1) <= kClockTolerance)) {
    throw UntrustedClock(fmt::format("perftest's clock made {:.2f} s of a {} s run; is this machine busy?",
                                     claimed_seconds, seconds));
  }
  return sample;
}

Sample parse_latency(const RunOutput& output) {
  const std::vector<double> line = result_line(output.client, kLatencyColumns);
  Sample sample = make_sample(line);
  sample.value = line[kTypical] / output.cycles_per_microsecond;
  sample.mean = line[kAverage] / output.cycles_per_microsecond;
  sample.p99 = line[kPercentile99] / output.cycles_per_microsecond;
  return sample;
}

Arguments command_line(const std::string& command, const Endpoint& end) {
  // -F: an emulated CPU has no frequency governor to complain about.
  Arguments words = split<std::string>(
      fmt::format("{} -F -d {} -x {} -p {}", command, end.device, end.gid_index, end.tcp_port));
  if (end.server_address) words.push_back(*end.server_address);
  return words;
}

auto timed(const std::string& command) {
  return [command](const Endpoint& end) {
    return command_line(fmt::format("{} -D {} -f 0", command, end.seconds), end);
  };
}

}  // namespace

BenchRow bandwidth(const std::string& name, const std::string& command, Counted counted) {
  const auto parse = [counted](const RunOutput& output) {
    Sample sample = parse_messages_per_second(counted == Counted::kBySender ? output.client : output.server,
                                              output.seconds);
    sample.value *= static_cast<double>(sample.message_bytes) * 8 / 1e9;
    return sample;
  };
  return {.name = name, .unit = "Gb/s", .command = timed(command), .parse = parse};
}

BenchRow message_rate(const std::string& name, const std::string& command) {
  const auto parse = [](const RunOutput& output) {
    return parse_messages_per_second(output.client, output.seconds);
  };
  return {.name = name, .unit = "msg/s", .command = timed(command), .parse = parse};
}

BenchRow latency(const std::string& name, const std::string& command) {
  const auto words = [command](const Endpoint& end) {
    return command_line(fmt::format("{} -n {} --report-cycles", command, kLatencyIterations), end);
  };
  return {.name = name, .unit = "µs", .lower_is_better = true, .command = words, .parse = parse_latency};
}

}  // namespace hicain::lab::perftest
