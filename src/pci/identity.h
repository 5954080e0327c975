// The addresses that an adapter is born with.
#pragma once

#include <cstdint>
#include <filesystem>

#include "wire/ethernet.h"

namespace hicain::pci {

struct Identity {
  wire::Mac mac{};
  uint64_t guid = 0;
};

// Node K, counted from 1.
Identity identity_of_node(uint32_t node);

// The adapter on `port_N.sock` is node N + 1, and one on a socket of another name gets a number from a hash
// of the path. A MAC that is not all zeros replaces the usual one.
Identity identity_for(const std::filesystem::path& socket_path, const wire::Mac& mac);

}  // namespace hicain::pci
