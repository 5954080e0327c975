// The ioctls of /dev/net/tun.
#include "host/network_device.h"

#include <fcntl.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>

#include <tuple>

#include "host/names.h"

namespace hicain::host {

using runtime::Fd;
using runtime::system_failure;

Result<Fd> NetworkDevice::open_blank() {
  Fd blank(::open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK));
  if (!blank) return system_failure("cannot open /dev/net/tun");
  return blank;
}

Result<NetworkDevice> NetworkDevice::attach(Fd blank, unsigned port_index, bool infiniband) {
  const std::string name = interface_name(port_index, infiniband);
  const uint32_t ifindex = interface_index(port_index, infiniband);
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = (infiniband ? IFF_TUN : IFF_TAP) | IFF_NO_PI;
  if (::ioctl(blank.get(), TUNSETIFINDEX, &ifindex) != 0 || ::ioctl(blank.get(), TUNSETIFF, &request) != 0 ||
      ::ioctl(blank.get(), TUNSETPERSIST, 1UL) != 0) {
    return system_failure("cannot make a node's " + name);
  }
  // Middleware knows IPoIB by this. A device that we take over is up and refuses, but has it already.
  if (infiniband) ::ioctl(blank.get(), TUNSETLINK, static_cast<unsigned long>(ARPHRD_INFINIBAND));
  return NetworkDevice(std::move(blank), ifindex);
}

void NetworkDevice::set_carrier(bool present) const {
  const int carrier = present ? 1 : 0;
  ::ioctl(fd(), TUNSETCARRIER, &carrier);
}

std::span<const uint8_t> NetworkDevice::take(std::span<uint8_t> buffer) const {
  const ssize_t size = ::read(fd(), buffer.data(), buffer.size());
  return buffer.first(size < 0 ? 0 : std::min<size_t>(size, buffer.size()));
}

void NetworkDevice::give(std::span<const uint8_t> frame) const {
  std::ignore = ::write(fd(), frame.data(), frame.size());
}

}  // namespace hicain::host
