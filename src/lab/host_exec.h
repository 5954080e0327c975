// `hicain exec` on a host node, where the command simply takes this process's place.
#pragma once

#include "lab/lab_dir.h"
#include "lab/process.h"

namespace hicain::lab {

[[noreturn]] void execute_on_host_node(const LabDir& dir, unsigned node, const Arguments& arguments);

// Makes the commands that this process starts find our programs, even if we were started by our path.
void put_programs_on_path();

}  // namespace hicain::lab
