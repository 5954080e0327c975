// Ends the programs that run on a lab's host nodes. They are nobody's children in particular.
#pragma once

#include "lab/lab_dir.h"

namespace hicain::lab {

// They get SIGHUP, and SIGKILL a second later. `asker` and its ancestors are spared, so that a script on a
// node can stop its own lab.
void end_node_processes(const LabDir& dir, pid_t asker);

}  // namespace hicain::lab
