// The choice between KVM and software emulation.
#pragma once

#include <string>

#include "lab/installation.h"

namespace hicain::lab {

// Turns "auto" into "kvm" or "tcg". Throws when "kvm" is asked for and does not work.
std::string choose_accelerator(const std::string& wanted, const GuestImage& image);

}  // namespace hicain::lab
