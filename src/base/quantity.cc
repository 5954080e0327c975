// Reads and writes percentages and durations.
#include "base/quantity.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include <fmt/core.h>

namespace hicain {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case, without spaces.
};

struct Unit {
  std::string_view name;
  double nanoseconds;
};

// Largest first, and the usual spelling before the others.
constexpr auto kTimeUnits = std::to_array<Unit>({{"s", 1e9},
                                                 {"sec", 1e9},
                                                 {"ms", 1e6},
                                                 {"msec", 1e6},
                                                 {"us", 1e3},
                                                 {"usec", 1e3},
                                                 {"\u00b5s", 1e3},
                                                 {"\u03bcs", 1e3},
                                                 {"ns", 1},
                                                 {"nsec", 1}});

std::optional<Quantity> split(std::string_view text) {
  Quantity quantity;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), quantity.number);
  if (error != std::errc{} || !std::isfinite(quantity.number) || quantity.number < 0) return std::nullopt;
  for (const char letter : std::string_view(rest, text.end())) {
    if (letter != ' ') quantity.unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return quantity;
}

}  // namespace

Result<double> parse_percentage(std::string_view text) {
  const auto quantity = split(text);
  if (!quantity || (!quantity->unit.empty() && quantity->unit != "%") || quantity->number > 100) {
    return failure(fmt::format("'{}' is not a percentage from 0 to 100; write it like 1% or 0.1%", text));
  }
  return quantity->number / 100;
}

Result<Duration> parse_duration(std::string_view text) {
  if (const auto quantity = split(text)) {
    if (quantity->number == 0 && quantity->unit.empty()) return Duration{};
    const auto* unit = std::ranges::find(kTimeUnits, quantity->unit, &Unit::name);
    if (unit != kTimeUnits.end()) {
      const double nanoseconds = quantity->number * unit->nanoseconds;
      if (nanoseconds >= static_cast<double>(Duration::max().count())) {
        return failure(fmt::format("'{}' is too long a time", text));
      }
      return Duration(std::llround(nanoseconds));
    }
  }
  return failure(fmt::format("'{}' is not a time; write it with a unit, like 1ms, 200us or 1.5s", text));
}

std::string format_duration(Duration duration) {
  const auto nanoseconds = static_cast<double>(duration.count());
  for (const Unit& unit : kTimeUnits) {
    if (nanoseconds >= unit.nanoseconds)
      return fmt::format("{:g}{}", nanoseconds / unit.nanoseconds, unit.name);
  }
  return "0";
}

}  // namespace hicain
