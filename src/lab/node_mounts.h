// The files that a command sees on a node of the isolated tier.
#pragma once

#include "lab/lab_dir.h"

namespace hicain::lab {

// Moves this process to a mount namespace of its own. There /sys shows the network namespace that it is in
// and the node's adapters, and the node's identity covers the machine's.
void mount_node_files(const LabDir& dir, unsigned node);

}  // namespace hicain::lab
