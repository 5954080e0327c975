// The daemon's log, on standard error. spdlog is slow to compile, so only log.cc sees it.
#pragma once

#include <string>
#include <string_view>

namespace hicain::fabric {

// `level` is one of spdlog's names, such as "info".
void start_log(const std::string& level);

void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace hicain::fabric
