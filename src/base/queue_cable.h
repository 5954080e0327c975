// A cable with both ends in one process.
#pragma once

#include <memory>
#include <utility>

#include "base/cable.h"

namespace hicain {

// `bytes_per_lane` is rounded up to a power of two, of at least 16 KiB. A lane has credit while the
// largest frame would fit. Both ends are always up, and either may be destroyed first.
std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>> make_queue_cable(size_t bytes_per_lane);

}  // namespace hicain
