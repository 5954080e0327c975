// The groups of commands that make up the `hicain` program, each defined in its own file.
#pragma once

#include "cli/command.h"

namespace hicain::cli {

void add_lab_commands(Command program);

}  // namespace hicain::cli
