// Which capabilities the next program of this process gets.
#pragma once

#include <linux/capability.h>

#include <initializer_list>

namespace hicain::lab {

// Without this, only root's programs have any.
void pass_on_capabilities(std::initializer_list<int> capabilities);
// Not even root's programs will have it.
void withhold_capability(int capability);

}  // namespace hicain::lab
