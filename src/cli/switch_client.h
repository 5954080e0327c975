// What the commands that talk to the switch share.
#pragma once

#include <memory>

#include <nlohmann/json_fwd.hpp>

#include "cli/command.h"
#include "fabric/client.h"

namespace hicain::cli {

using Printer = void (*)(const nlohmann::json&);

inline constexpr const char* kPortHelp = "A port's number, SWITCH:number, or a node's name";
inline constexpr const char* kPortsHelp =
    "A port's number, SWITCH:number, a node's or a switch's name, or all";

fabric::Client connect(const Globals& globals);
// Prints the answer, or throws its error. Its notes go to standard error.
int show(const Globals& globals, Result<nlohmann::json> answer, Printer print);
std::shared_ptr<std::string> add_port_argument(Command command);

}  // namespace hicain::cli
