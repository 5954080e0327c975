// The choice between KVM and software emulation.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "lab/installation.h"

namespace hicain::lab {

// Turns "auto" into "kvm" or "tcg". Throws when "kvm" is asked for and does not work.
std::string choose_accelerator(const std::string& wanted, const GuestImage& image);

// The rate of an emulated guest's time-stamp counter, where that is this machine's own.
std::optional<uint64_t> emulated_tsc_khz();

}  // namespace hicain::lab
