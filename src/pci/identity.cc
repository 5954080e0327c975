#include "pci/identity.h"

#include <charconv>
#include <functional>
#include <string>

namespace hicain::pci {
namespace {

// The mark of a locally administered address, and then "HCAI" in ASCII.
constexpr uint64_t kGuidBase = 0x0248'4341'4900'0000;
// Hashed numbers lie above those of ports.
constexpr uint32_t kFirstHashedNode = 1U << 23;

uint32_t node_on(const std::filesystem::path& socket_path) {
  constexpr std::string_view kPrefix = "port_";
  const std::string name = socket_path.stem();
  if (name.starts_with(kPrefix)) {
    uint16_t port = 0;
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + kPrefix.size(), end, port);
    if (parsed.ec == std::errc() && parsed.ptr == end) return port + 1U;
  }
  return kFirstHashedNode | std::hash<std::string>()(socket_path.string()) % kFirstHashedNode;
}

}  // namespace

Identity identity_of_node(uint32_t node) {
  return {.mac = {0x02, 0x48, 0x43, static_cast<uint8_t>(node >> 16), static_cast<uint8_t>(node >> 8),
                  static_cast<uint8_t>(node)},
          .guid = kGuidBase | node};
}

Identity identity_for(const std::filesystem::path& socket_path, const wire::Mac& mac) {
  Identity identity = identity_of_node(node_on(socket_path));
  if (mac != wire::Mac{}) identity.mac = mac;
  return identity;
}

}  // namespace hicain::pci
