// Tables of text, from the switch's JSON.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace hicain::cli {

using Row = std::vector<std::string>;

void print_table(const std::vector<Row>& rows);
// Leaves out a column in which every row below the heading has `blank`.
void drop_empty_column(std::vector<Row>& rows, std::string_view heading, std::string_view blank = "-");

// "-" for null.
std::string text(const nlohmann::json& object, const char* key);
std::string duration_text(const nlohmann::json& object, const char* nanoseconds_key);
// An answer about one port is an object, and one about several a list.
std::span<const nlohmann::json> as_list(const nlohmann::json& result);

}  // namespace hicain::cli
