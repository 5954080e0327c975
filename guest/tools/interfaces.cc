// Matches interfaces to ports by their PCI device and port number, which no renaming changes.
#include "tools/interfaces.h"

#include <fmt/format.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <map>

#include "lab/errors.h"
#include "lab/files.h"

namespace hicain::agent {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAdapterVendor = "0x1ed5";

void rename_interface(const std::string& from, const std::string& to) {
  const runtime::Fd control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  from.copy(request.ifr_name, IFNAMSIZ - 1);
  to.copy(request.ifr_newname, IFNAMSIZ - 1);
  if (ioctl(control.get(), SIOCSIFNAME, &request) != 0)
    lab::throw_errno(fmt::format("cannot rename {} to {}", from, to));
}

}  // namespace

std::vector<PortInterfaces> find_adapter_ports() {
  std::map<std::pair<fs::path, std::string>, PortInterfaces> by_place;
  for (const fs::path& folder : fs::directory_iterator("/sys/class/net")) {
    if (lab::read_text(folder / "device/vendor") != kAdapterVendor) continue;
    // The interface of a partition has the same device as its parent.
    const std::string index = lab::read_text(folder / "ifindex");
    if (index.empty() || index != lab::read_text(folder / "iflink")) continue;

    const Interface interface{.name = folder.filename(), .index = static_cast<unsigned>(std::stoul(index))};
    PortInterfaces& port =
        by_place[{fs::read_symlink(folder / "device").filename(), lab::read_text(folder / "dev_port")}];
    const std::string type = lab::read_text(folder / "type");
    if (type == std::to_string(ARPHRD_INFINIBAND)) port.infiniband = interface;
    if (type == std::to_string(ARPHRD_ETHER)) port.ethernet = interface;
  }
  std::vector<PortInterfaces> ports;
  for (auto& [place, port] : by_place) {
    if (port.ethernet.index != 0) ports.push_back(std::move(port));
  }
  return ports;
}

void rename_interfaces(std::vector<Renaming>& changes) {
  const auto interim = [](const Interface& interface) { return fmt::format("rename{}", interface.index); };
  for (auto& [interface, name] : changes) {
    const unsigned holder = if_nametoindex(name.c_str());
    const auto holds = [holder](const Renaming& other) { return other.interface.index == holder; };
    if (holder != 0 && std::ranges::none_of(changes, holds)) name = interface.name;
  }
  for (const auto& [interface, name] : changes) {
    if (interface.name != name) rename_interface(interface.name, interim(interface));
  }
  for (const auto& [interface, name] : changes) {
    if (interface.name != name) rename_interface(interim(interface), name);
  }
}

}  // namespace hicain::agent
