// A report for the terminal.
#include <algorithm>

#include <fmt/format.h>

#include "sim/tables.h"

namespace hicain::sim {
namespace {

constexpr size_t kMostRows = 20;

// In characters, and not in bytes of UTF-8.
size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string lay_out(const Table& table) {
  std::vector<size_t> widths(table.rows.front().size());
  for (const Row& row : table.rows) {
    std::ranges::transform(row, widths, widths.begin(), [](const std::string& cell, size_t width) {
      return std::max(width_of(cell), width);
    });
  }
  std::string text = table.title + '\n';
  for (const Row& row : table.rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      text += "  " + (column < table.text_columns ? row[column] + padding : padding + row[column]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string to_text(const Report& report, bool all_rows) {
  std::string text = fmt::format("{}: {}\n", report.title, summary_of(report));
  for (const Table& table : tables_of(report, all_rows ? SIZE_MAX : kMostRows)) text += '\n' + lay_out(table);
  std::vector<std::string> totals;
  for (const auto& [name, count] : totals_of(report)) totals.push_back(fmt::format("{} {}", name, count));
  text += fmt::format("\n{}\n", fmt::join(totals, "   "));
  for (const std::string& note : report.notes) text += note + '\n';
  return text + report.verdict + '\n';
}

}  // namespace hicain::sim
