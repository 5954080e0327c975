// `hicain-agent` on a host node, where it is this program under another name.
#pragma once

#include "lab/process.h"

namespace hicain::lab {

// `words` follow the program's name. Returns the exit status.
int run_host_agent(const Arguments& words);

}  // namespace hicain::lab
