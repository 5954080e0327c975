#include "pci/properties.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

#include "hicain/device.h"

namespace hicain::pci {
namespace {

std::string_view text_of(const char* property) {
  return property ? property : "";
}

}  // namespace

Result<Properties> check_properties(const hicain_properties& given) {
  const std::string_view first = text_of(given.socket_path);
  const std::string_view second = text_of(given.socket_path2);
  const std::string_view link_layer = text_of(given.link_layer);
  const wire::Mac mac = std::to_array(given.mac);
  if (first.empty())
    return failure("socket_path is missing; give a switch port, such as /tmp/hicain/port_0.sock");
  if (second == first) return failure("socket_path2 is the same as socket_path; each port needs its own");
  if (!link_layer.empty() && link_layer != "ethernet" && link_layer != "infiniband") {
    return failure(fmt::format("link_layer is '{}'; use ethernet or infiniband", link_layer));
  }
  if (given.node > UINT16_MAX) return failure(fmt::format("node is {}; use 1 to {}", given.node, UINT16_MAX));
  if (given.adapter >= HICAIN_MAX_ADAPTERS) {
    return failure(fmt::format("adapter is {}; use 0 to {}", given.adapter, HICAIN_MAX_ADAPTERS - 1));
  }
  if (wire::is_multicast(mac)) return failure("mac is a multicast address; make its first byte even");

  Properties properties{
      .sockets = {first},
      .infiniband = link_layer == "infiniband",
      .identity = identity_of_node(given.node != 0 ? given.node : node_on(first), given.adapter)};
  if (!second.empty()) properties.sockets.emplace_back(second);
  if (mac != wire::Mac{}) properties.identity.mac = mac;
  return properties;
}

}  // namespace hicain::pci
