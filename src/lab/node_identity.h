// The files by which programs tell one machine from another. With the machine's own, middleware would take
// two nodes for one, and slip past the fabric through shared memory.
#pragma once

#include <array>
#include <vector>

#include "lab/lab_dir.h"

namespace hicain::lab {

// Below a node's root. /etc/hosts names all the lab's nodes.
inline constexpr std::array kIdentityFiles = {"etc/hosts", "etc/hostname", "proc/sys/kernel/hostname",
                                              "proc/sys/kernel/random/boot_id"};

void write_identities(const LabDir& dir, const std::vector<unsigned>& host_nodes, unsigned node_count);

}  // namespace hicain::lab
