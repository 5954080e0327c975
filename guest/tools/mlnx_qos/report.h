// Shows the settings in the layout of NVIDIA's tool, which users' scripts search.
#pragma once

#include "tools/mlnx_qos/dcb.h"

namespace hicain::dcb {

void print_report(const Settings& settings, bool all_classes);

}  // namespace hicain::dcb
