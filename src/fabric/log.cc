// Hands log messages to spdlog.
#include "fabric/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace hicain::fabric {

void start_log(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_st("vswitchd"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %l: %v");
  spdlog::set_level(spdlog::level::from_str(level));
}

void log_debug(std::string_view message) {
  spdlog::debug(message);
}

void log_info(std::string_view message) {
  spdlog::info(message);
}

void log_warning(std::string_view message) {
  spdlog::warn(message);
}

}  // namespace hicain::fabric
