// The process that owns a lab: parent of its switch and VMs, and relay for its commands.
#pragma once

#include "lab/lab_dir.h"
#include "lab/vm_plan.h"

namespace hicain::lab {

struct LabPlan {
  LabOptions options;
  std::filesystem::path vswitchd;
  std::optional<VmPlan> vms;  // If it has any.
};

// What the starter may send on the lifeline. When the lifeline closes without kDetach, however the
// starter died, the supervisor stops the lab.
enum class Order : char { kDetach = 'd', kKeepLogs = 'k' };

// The supervisor writes why it could not start, if it could not, and then ends its half of the lifeline.
[[noreturn]] void supervise(const LabDir& dir, const LabPlan& plan, runtime::Fd lifeline);

}  // namespace hicain::lab
