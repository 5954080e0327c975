// The device's properties, and the addresses that follow from them.
#include "pci/properties.h"

#include <gtest/gtest.h>

namespace hicain::pci {
namespace {

TEST(Properties, AddressesComeFromTheNodeTheAdapterAndThePort) {
  const auto plain = check_properties({.socket_path = "/run/port_4.sock"}).value();
  EXPECT_TRUE(plain.sockets.size() == 1 && !plain.infiniband);
  EXPECT_EQ(plain.identity.guid, 0x0248'4341'4900'0005);

  const auto full = check_properties({"a", "b", "infiniband", 0x1234, 7}).value();
  EXPECT_TRUE(full.sockets.size() == 2 && full.infiniband);
  EXPECT_EQ(full.identity.guid, 0x0248'4341'4970'1234);
  EXPECT_EQ(full.identity.mac_of(2), (wire::Mac{0x02, 0x48, 0x43, 0x71, 0x12, 0x34}));
}

TEST(Properties, AMistakeIsNamed) {
  const std::vector<std::pair<hicain_properties, std::string>> cases{
      {{}, "socket_path is missing"},
      {{.socket_path = "a", .socket_path2 = "a"}, "socket_path2 is the same"},
      {{.socket_path = "a", .link_layer = "ib"}, "link_layer is 'ib'"},
      {{.socket_path = "a", .node = 65536}, "node is 65536"},
      {{.socket_path = "a", .adapter = 8}, "adapter is 8"},
      {{.socket_path = "a", .mac = {1}}, "mac is a multicast"}};
  for (const auto& [given, start] : cases) {
    const auto checked = check_properties(given);
    EXPECT_TRUE(!checked && checked.error().starts_with(start)) << start;
  }
}

}  // namespace
}  // namespace hicain::pci
