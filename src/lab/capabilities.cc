// The inheritable, ambient and bounding sets, as capabilities(7) describes them.
#include "lab/capabilities.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "lab/errors.h"

namespace hicain::lab {
namespace {

bool set_inheritable(int capability, bool wanted) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  auto& word = sets.at(CAP_TO_INDEX(capability)).inheritable;
  word = wanted ? word | CAP_TO_MASK(capability) : word & ~CAP_TO_MASK(capability);
  return syscall(SYS_capset, &header, sets.data()) == 0;
}

}  // namespace

void pass_on_capabilities(std::initializer_list<int> capabilities) {
  for (const int capability : capabilities) {
    if (!set_inheritable(capability, true) ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) != 0)
      throw_errno("cannot give a node's command its capabilities");
  }
}

void withhold_capability(int capability) {
  set_inheritable(capability, false);
  // An ordinary user may not do this, and has no need to.
  prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
}

}  // namespace hicain::lab
