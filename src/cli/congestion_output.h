// Shows the settings of rates and lossless Ethernet as text.
#pragma once

#include <nlohmann/json_fwd.hpp>

namespace hicain::cli {

// Each takes one port, or a list of them.
void print_lines(const nlohmann::json& ports);
void print_pfc(const nlohmann::json& ports);
void print_ecn(const nlohmann::json& ports);
void print_qos(const nlohmann::json& ports);
void print_ets(const nlohmann::json& ports);

void print_buffers(const nlohmann::json& switches);
void print_dcqcn(const nlohmann::json& dcqcn);

}  // namespace hicain::cli
