// Reads and checks the settings of ports, buffers and DCQCN.
#include "fabric/port_settings.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <sstream>

#include <fmt/core.h>

#include "base/quantity.h"
#include "fabric/spelling.h"

namespace hicain::fabric {
namespace {

using yaml::Field;
using yaml::Fields;
using Kind = yaml::Value::Kind;

constexpr Duration kMaxWatchdog = std::chrono::seconds(60);
constexpr size_t kMaxThresholdFactor = 10;
constexpr double kLeastAlpha = 1.0 / 128;
constexpr double kMostAlpha = 128;
constexpr unsigned kAllWeight = 100;

bool is_one_of(const Field& field, std::initializer_list<std::string_view> words) {
  return field.is(Kind::kText) && std::ranges::count(words, keyword(field.text())) != 0;
}

bool is_off(const Field& field) {
  return is_one_of(field, {"none", "off", "false", "no", "disabled"});
}

bool is_automatic(const Field& field) {
  return is_one_of(field, {"auto", "default"});
}

// [3, 4], "3,4" and "3 4" are the same. Spaces round ':' and '-' and before '%' part nothing.
std::vector<std::string> words_of(const Field& field) {
  std::vector<std::string> words;
  for (const Field& item : field.is(Kind::kList) ? field.items() : std::vector{field}) {
    std::string text = item.text();
    std::ranges::replace(text, ',', ' ');
    std::istringstream stream(text);
    bool open = false;
    for (std::string word; stream >> word; open = word.ends_with(':') || word.ends_with('-')) {
      if (words.empty() || (!open && word.find_first_of(":%") != 0 && word != "-")) words.emplace_back();
      words.back() += word;
    }
  }
  return words;
}

unsigned number_in(const Field& field, std::string_view word, const char* what, unsigned highest) {
  const auto number = parse_number(word);
  if (!number || *number > highest)
    field.refuse(fmt::format("{}: {} is not {}; give 0 to {}", field.name, quote(word), what, highest));
  return *number;
}

// "3" or "3-5", as a bit for each.
uint64_t range_in(const Field& field, std::string_view word, const char* what, unsigned highest) {
  const size_t dash = word.find('-', 1);
  const unsigned first = number_in(field, word.substr(0, dash), what, highest);
  const unsigned last = dash == word.npos ? first : number_in(field, word.substr(dash + 1), what, highest);
  if (last < first)
    field.refuse(fmt::format("{}: {} runs backwards; turn it round", field.name, quote(word)));
  return (UINT64_MAX >> (63 - last)) & (UINT64_MAX << first);
}

template <size_t kCount>
size_t choice_in(const Field& field, const std::array<std::string_view, kCount>& names) {
  const auto found = std::ranges::find(names, keyword(field.text()));
  if (found == names.end()) {
    field.refuse(fmt::format("'{}' cannot be {}; {}", field.name, quote(field.text()),
                             suggest(field.text(), {names.begin(), names.end()})));
  }
  return found - names.begin();
}

size_t size_in(const Field& field, size_t least = 0) {
  const uint64_t size = field.parsed(parse_size);
  if (size < least || size > switching::kMaxBufferSize) {
    field.refuse(fmt::format("'{}' cannot be {}; give {} to {}", field.name, quote(field.text()),
                             format_size(least), format_size(switching::kMaxBufferSize)));
  }
  return size;
}

void read_size(const Field& field, std::optional<size_t>& size, size_t least) {
  if (field) size = is_automatic(field) ? std::nullopt : std::optional(size_in(field, least));
}

Duration time_in(const Field& field, Duration longest) {
  const Duration time = is_off(field) ? Duration{} : field.parsed(parse_duration);
  if (time > longest)
    field.refuse(fmt::format("'{}' may be {} at most; shorten it", field.name, format_duration(longest)));
  return time;
}

Priorities priorities_in(const Field& field) {
  if (field.is(Kind::kMap))
    return priorities_in(Fields(field, {"priorities priority"}).required("priorities"));
  if (is_off(field)) return 0;
  if (is_one_of(field, {"all"})) return UINT8_MAX;
  if (is_one_of(field, {"true", "on", "yes", "enabled", ""}))
    field.refuse("PFC needs the priorities that are to be lossless; RoCE's is usually 3");
  Priorities priorities = 0;
  for (const std::string& word : words_of(field))
    priorities |= range_in(field, word, "a priority", kPriorities - 1);
  return priorities;
}

void read_ecn(const Field& field, switching::Ecn& ecn) {
  if (!field.is(Kind::kMap)) {
    ecn.enabled = !is_off(field) && field.boolean();
    return;
  }
  const Fields fields(field, {"threshold min_threshold min kmin", "max_threshold max kmax",
                              "probability pmax", "enabled enable"});
  ecn.enabled = !fields["enabled"] || fields["enabled"].boolean();
  if (const Field least = fields["threshold"]) {
    ecn.min_bytes = size_in(least);
    ecn.max_bytes = std::min(kMaxThresholdFactor * ecn.min_bytes, switching::kMaxBufferSize);
  }
  if (const Field most = fields["max_threshold"]) {
    ecn.max_bytes = size_in(most);
    if (ecn.max_bytes < ecn.min_bytes) {
      most.refuse(fmt::format("the maximum threshold {} is below the threshold {}; raise it, or give both",
                              format_size(ecn.max_bytes), format_size(ecn.min_bytes)));
    }
  }
  if (const Field probability = fields["probability"]) ecn.probability = probability.parsed(parse_percentage);
}

// {26: 3, 40-47: 5}, or "26:3, 40-47:5".
void read_dscp_map(const Field& field, Classifier& classifier) {
  const auto assign = [&](const Field& place, std::string_view dscps, std::string_view priority) {
    const uint64_t chosen = range_in(place, dscps, "a DSCP", kDscps - 1);
    const unsigned number = number_in(place, priority, "a priority", kPriorities - 1);
    for (unsigned dscp = 0; dscp < kDscps; ++dscp) {
      if ((chosen >> dscp & 1) != 0) classifier.priority_of_dscp[dscp] = number;
    }
  };
  for (const Field& item : field.is(Kind::kList) ? field.items() : std::vector{field}) {
    if (item.is(Kind::kMap)) {
      for (const auto& [dscps, priority] : item.value->entries) {
        const Field entry{priority.get(), field.name};
        assign(entry, dscps->text, entry.text());
      }
      continue;
    }
    for (const std::string& word : words_of(item)) {
      if (const size_t colon = word.find(':'); colon != std::string::npos) {
        assign(item, word.substr(0, colon), word.substr(colon + 1));
      } else if (keyword(word) == "default") {
        classifier.priority_of_dscp = Classifier{}.priority_of_dscp;
      } else {
        item.refuse(fmt::format("dscp: {} has no priority; write DSCP:PRIORITY, as in 26:3", quote(word)));
      }
    }
  }
}

void read_qos(const Field& field, switching::PortSettings& settings) {
  const Fields fields(field, {"trust", "dscp dscp_map", "headroom", "pause_threshold xoff", "watchdog"});
  Classifier& classifier = settings.qos.classifier;
  if (const Field trust = fields["trust"])
    classifier.trust = static_cast<Trust>(choice_in(trust, kTrustNames));
  if (const Field map = fields["dscp"]) read_dscp_map(map, classifier);
  read_size(fields["headroom"], settings.headroom, 0);
  read_size(fields["pause_threshold"], settings.pause_threshold, 1);
  if (const Field watchdog = fields["watchdog"]) {
    settings.watchdog =
        is_automatic(watchdog) ? switching::PortSettings{}.watchdog : time_in(watchdog, kMaxWatchdog);
  }
}

PerPriority<uint8_t> eight_in(const Field& field, const char* what, unsigned highest) {
  const std::vector<std::string> words = words_of(field);
  PerPriority<uint8_t> numbers{};
  if (words.size() != numbers.size())
    field.refuse(fmt::format("'{}' has {} numbers; give all {}", field.name, words.size(), numbers.size()));
  std::ranges::transform(words, numbers.begin(), [&](std::string_view word) {
    if (highest == kAllWeight && word.ends_with('%')) word.remove_suffix(1);
    return number_in(field, word, what, highest);
  });
  return numbers;
}

void read_weights(const Field& field, Ets& ets) {
  ets.weight = is_automatic(field) ? Ets{}.weight : eight_in(field, "a weight", kAllWeight);
  const unsigned sum = std::accumulate(ets.weight.begin(), ets.weight.end(), 0U);
  if (sum != 0 && sum != kAllWeight)
    field.refuse(fmt::format("the weights are percentages, and add up to {}; make that 100", sum));
}

void read_ets(const Field& field, Ets& ets) {
  if (!field.is(Kind::kMap)) return read_weights(field, ets);
  const Fields fields(field, {"weights", "classes"});
  if (const Field weights = fields["weights"]) read_weights(weights, ets);
  if (const Field classes = fields["classes"])
    ets.class_of = is_automatic(classes) ? Ets{}.class_of : eight_in(classes, "a class", kPriorities - 1);
}

// "0.125" or "1/8".
double alpha_in(const Field& field) {
  const bool inverse = field.text().starts_with("1/");
  const std::string_view text = std::string_view(field.text()).substr(inverse ? 2 : 0);
  double alpha = 0;
  const bool whole = std::from_chars(text.begin(), text.end(), alpha).ptr == text.end();
  if (whole && alpha >= kLeastAlpha && alpha <= kMostAlpha) return inverse ? 1 / alpha : alpha;
  field.refuse(fmt::format("'alpha' cannot be {}; give 1/128 to 128", quote(field.text())));
}

// A tuning starts afresh.
DcqcnSettings tuning_in(const Field& field) {
  return {.tuning = static_cast<DcqcnTuning>(choice_in(field, kTuningNames))};
}

}  // namespace

void read_port_settings(const Fields& fields, switching::PortSettings& settings) {
  if (const Field rate = fields["rate"]) settings.line.rate = rate.parsed(parse_rate);
  if (const Field delay = fields["delay"]) settings.line.delay = time_in(delay, kMaxCableDelay);
  if (const Field pfc = fields["pfc"]) settings.qos.pfc = priorities_in(pfc);
  if (const Field ecn = fields["ecn"]) read_ecn(ecn, settings.ecn);
  if (const Field qos = fields["qos"]) read_qos(qos, settings);
  if (const Field ets = fields["ets"]) read_ets(ets, settings.qos.ets);
}

void read_buffer(const Field& field, switching::BufferSettings& buffer) {
  if (!field.is(Kind::kMap)) return read_size(field, buffer.size, switching::kMinBufferSize);
  const Fields fields(field, {"size", "alpha"});
  read_size(fields["size"], buffer.size, switching::kMinBufferSize);
  if (const Field alpha = fields["alpha"]) buffer.alpha = alpha_in(alpha);
}

void read_dcqcn(const Field& field, DcqcnSettings& dcqcn) {
  if (!field.is(Kind::kMap)) {
    if (field) dcqcn = tuning_in(field);
    return;
  }
  std::vector<std::string_view> names;
  std::ranges::transform(kDcqcnParameters, std::back_inserter(names), &DcqcnParameter::name);
  const Fields fields(field, {"tuning"}, names);
  if (const Field tuning = fields["tuning"]) dcqcn = tuning_in(tuning);
  for (size_t index = 0; index < kDcqcnParameters.size(); ++index) {
    const DcqcnParameter& parameter = kDcqcnParameters[index];
    const Field value = fields[std::string(parameter.name)];
    if (is_automatic(value)) {
      dcqcn.chosen[index].reset();
    } else if (value) {
      dcqcn.chosen[index] = value.number(parameter.least, parameter.most);
    }
  }
}

}  // namespace hicain::fabric
