// A node's interfaces and addresses, as the kernel of the isolated tier has them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/fd.h"
#include "wire/ethernet.h"
#include "wire/ids.h"

struct mnl_socket;
struct nlmsghdr;

namespace hicain::host {

struct KernelAddress {
  wire::Gid ip;  // IPv4 is mapped into IPv6.
  uint8_t prefix_length = 0;
};

struct KernelInterface {
  std::string name;
  bool up = false;
  bool running = false;
  unsigned mtu = 0;
  wire::Mac mac{};
  // Of a VLAN.
  uint32_t parent = 0;
  uint16_t vlan = 0;
  std::vector<KernelAddress> addresses;
};

using KernelInterfaces = std::map<uint32_t, KernelInterface>;  // By their index.

class RouteSocket {
 public:
  // In the caller's network namespace. Another process may use it.
  static Result<runtime::Fd> open_blank();
  // Makes one of those readable whenever an interface or an address changes.
  static Result<> subscribe(const runtime::Fd& notices);
  static void discard_notices(const runtime::Fd& notices);

  explicit RouteSocket(runtime::Fd blank);

  Result<KernelInterfaces> read_interfaces();
  Result<> set_up(uint32_t ifindex, bool up);
  Result<> configure(uint32_t ifindex, unsigned mtu, const std::optional<wire::Mac>& mac);
  // For IPv4.
  Result<> add_address(uint32_t ifindex, const KernelAddress& address);
  Result<> delete_address(uint32_t ifindex, const KernelAddress& address);

 private:
  using Reader = int (*)(const nlmsghdr*, void*);

  Result<> ask(nlmsghdr* request, Reader reader = nullptr, void* result = nullptr);
  Result<> change_address(uint16_t type, uint16_t flags, uint32_t ifindex, const KernelAddress& address);

  std::shared_ptr<mnl_socket> socket_;
};

}  // namespace hicain::host
