// Pads columns, and turns values into text.
#include "cli/table.h"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/quantity.h"

namespace hicain::cli {

using nlohmann::json;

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
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void drop_empty_column(std::vector<Row>& rows, std::string_view heading, std::string_view blank) {
  const auto column = std::ranges::find(rows.front(), heading) - rows.front().begin();
  if (std::any_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return row[column] != blank; })) return;
  for (Row& row : rows) row.erase(row.begin() + column);
}

std::string duration_text(const json& object, const char* nanoseconds_key) {
  return format_duration(Duration(object.at(nanoseconds_key).get<int64_t>()));
}

std::span<const json> as_list(const json& result) {
  return result.is_array() ? std::span(result.get_ref<const json::array_t&>()) : std::span(&result, 1);
}

}  // namespace hicain::cli
