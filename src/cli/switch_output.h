// Shows the switch's answers as text.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace hicain::cli {

void print_port_table(const nlohmann::json& ports);
void print_port(const nlohmann::json& port);
// One line each, for the commands that change a port.
void print_port_state(const nlohmann::json& port);
void print_port_faults(const nlohmann::json& port);
// Takes the counters of one port, or a list of them.
void print_stats(const nlohmann::json& stats);
void print_fdb(const nlohmann::json& entries);
void print_port_mode(const nlohmann::json& port);
void print_lft(const nlohmann::json& entries);
void print_manager_state(const nlohmann::json& manager);
void print_manager(const nlohmann::json& manager);
void print_lab_file(const nlohmann::json& config);

}  // namespace hicain::cli
