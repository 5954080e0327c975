#include "tools/mlnx_qos/options.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <charconv>
#include <cmath>
#include <limits>

namespace hicain::dcb {
namespace {

constexpr double kMaxGbps = 1e6;

std::vector<std::string> split(const std::string& text) {
  std::vector<std::string> words = CLI::detail::split(CLI::detail::to_lower(text), ',');
  for (std::string& word : words) CLI::detail::trim(word);
  return words;
}

template <typename T>
T parse_number(const std::string& word, T most) {
  T value{};
  const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error == std::errc{} && *rest == '\0' && !std::signbit(static_cast<double>(value)) && value <= most) {
    return value;
  }
  throw std::invalid_argument(fmt::format("'{}' is not a number from 0 to {}", word, most));
}

template <typename T>
auto up_to(T most) {
  return [most](const std::string& word) { return parse_number(word, most); };
}

uint64_t parse_rate(const std::string& word) {
  return static_cast<uint64_t>(std::ceil(parse_number(word, kMaxGbps) * kKbpsInGbps));
}

uint8_t parse_algorithm(const std::string& word) {
  if (word == "strict") return IEEE_8021QAZ_TSA_STRICT;
  if (word == "ets") return IEEE_8021QAZ_TSA_ETS;
  if (word == "vendor") return IEEE_8021QAZ_TSA_VENDOR;
  throw std::invalid_argument(fmt::format("'{}' is not strict, ets or vendor", word));
}

bool is_first_of(const std::vector<std::string>& words, const char* first, const char* second) {
  if (words.size() == 1 && (words[0] == first || words[0] == second)) return words[0] == first;
  throw std::invalid_argument(fmt::format("'{}' is not {} or {}", fmt::join(words, ","), first, second));
}

DscpChange parse_dscp_change(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "flush") return {};
  if (words.size() != 3) throw std::invalid_argument("write set,DSCP,PRIORITY or del,DSCP,PRIORITY or flush");
  return {.action = is_first_of({words[0]}, "set", "del") ? DscpChange::kSet : DscpChange::kDelete,
          .entry = {.selector = IEEE_8021QAZ_APP_SEL_DSCP,
                    .priority = parse_number<uint8_t>(words[2], kClasses - 1),
                    .protocol = parse_number<uint16_t>(words[1], kDscps - 1)}};
}

// `take` is given the words of each use of the option. CLI11 adds the option's name to its complaint.
template <typename Take>
CLI::Option* add(CLI::App& app, const char* names, const char* type, const char* help, Take take) {
  return app.add_option(names)->description(help)->type_name(type)->take_all()->each(
      [take](const std::string& text) {
        try {
          take(split(text));
        } catch (const std::invalid_argument& error) {
          throw CLI::ValidationError(error.what());
        }
      });
}

template <typename T, typename Parse>
void add_list(CLI::App& app, const char* names, const char* help, List<T>& list, Parse parse) {
  add(app, names, "LIST", help, [&list, parse](const std::vector<std::string>& words) {
    if (words.size() != kClasses) {
      throw std::invalid_argument(
          fmt::format("give {} values with commas between them, not {}", kClasses, words.size()));
    }
    std::ranges::transform(words, list.emplace().begin(), parse);
  });
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app(
      "Changes an interface's DCB settings, and shows them. A LIST has eight values, as in "
      "0,0,0,1,0,0,0,0.\nThis is HiCAIN's own program, with the common options of NVIDIA's.",
      "mlnx_qos");
  app.add_option("-i,--interface", options.interface, "The interface, such as eth1")->required();
  app.add_flag("-a", options.all_classes, "Also show the traffic classes that have no priority");
  const auto index = up_to<uint8_t>(kClasses - 1);
  add_list(app, "-f,--pfc", "1 for each priority that has PFC", options.pfc, up_to<uint8_t>(1));
  add_list(app, "-p,--prio_tc", "Each priority's traffic class", options.class_of_priority, index);
  add_list(app, "-s,--tsa", "Each class's algorithm: strict, ets or vendor", options.algorithms,
           parse_algorithm);
  add_list(app, "-t,--tcbw", "Each ets class's share in percent, 100 in all", options.shares,
           up_to<uint8_t>(100));
  add_list(app, "-r,--ratelimit", "Each class's highest rate in Gb/s, or 0 for none", options.max_kbps,
           parse_rate);
  add_list(app, "--prio2buffer", "Each priority's receive buffer", options.buffer_of_priority, index);
  add_list(app, "--buffer_size", "Each receive buffer's bytes", options.buffer_sizes,
           up_to(std::numeric_limits<uint32_t>::max()));
  add(app, "-d,--dcbx", "os|fw", "Keep the host's own settings, or follow the switch",
      [&](const auto& words) { options.host_controls = is_first_of(words, "os", "fw"); });
  auto* trust = add(app, "--trust", "dscp|pcp", "The field that gives a frame its priority",
                    [&](const auto& words) { options.trust_dscp = is_first_of(words, "dscp", "pcp"); });
  add(app, "--dscp2prio", "CHANGE", "set,DSCP,PRIORITY or del,DSCP,PRIORITY or flush; may be repeated",
      [&](const auto& words) { options.dscp_changes.push_back(parse_dscp_change(words)); })
      ->excludes(trust);
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return std::nullopt;
  }
  return options;
}

}  // namespace hicain::dcb
