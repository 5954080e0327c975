// Reads node names and memory sizes as users type them.
#include "lab/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <stdexcept>

namespace hicain::lab {
namespace {

constexpr unsigned kMinMemoryMib = 256;
constexpr unsigned kMaxMemoryMib = 1024 * 1024;

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

unsigned parse_node(std::string_view text, unsigned nodes) {
  const std::string_view digits = text.substr(lower_case(text).starts_with("node") ? 4 : 0);
  unsigned node = 0;
  const char* const end = std::from_chars(digits.begin(), digits.end(), node).ptr;
  if (end == digits.end() && node >= 1 && node <= nodes) return node;
  throw std::runtime_error(fmt::format("there is no node \"{}\"; the lab has {}", text,
                                       nodes == 1 ? "only node1" : fmt::format("node1 to node{}", nodes)));
}

unsigned parse_memory_mib(std::string_view text) {
  const std::map<std::string, double> units = {{"", 1},     {"m", 1},     {"mb", 1},    {"mib", 1},
                                               {"g", 1024}, {"gb", 1024}, {"gib", 1024}};
  double amount = 0;
  std::string_view suffix(std::from_chars(text.begin(), text.end(), amount).ptr, text.end());
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  const auto unit = units.find(lower_case(suffix));
  const double mib = unit == units.end() ? 0 : amount * unit->second;
  if (mib >= kMinMemoryMib && mib <= kMaxMemoryMib) return static_cast<unsigned>(mib);
  throw std::runtime_error(fmt::format("--memory {} is not a size from {}M to {}G; try 2G", text,
                                       kMinMemoryMib, kMaxMemoryMib / 1024));
}

}  // namespace hicain::lab
