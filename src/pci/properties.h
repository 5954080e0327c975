// The device's properties, checked.
#pragma once

#include <filesystem>
#include <vector>

#include "base/result.h"
#include "hicain/engine.h"
#include "pci/identity.h"

namespace hicain::pci {

struct Properties {
  std::vector<std::filesystem::path> sockets;  // one for each port
  bool infiniband = false;                     // until a switch has answered
  Identity identity;
};

Result<Properties> check_properties(const hicain_properties& given);

}  // namespace hicain::pci
