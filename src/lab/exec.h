// `hicain exec`: a command on a node that behaves like a local one.
#pragma once

#include <string>

#include "lab/lab_dir.h"
#include "lab/process.h"

namespace hicain::lab {

// Runs it in the current directory with our standard streams and signals, and returns its exit status.
// On a host node it takes this process's place.
int exec_on_node(const LabDir& dir, const std::string& name, const Arguments& arguments);

}  // namespace hicain::lab
