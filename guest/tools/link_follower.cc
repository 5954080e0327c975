// Takes the kernel's notices only as a sign to look again, so a lost one does no harm.
#include "tools/link_follower.h"

#include <fmt/format.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <iostream>
#include <map>
#include <ranges>

#include "lab/addresses.h"
#include "lab/errors.h"
#include "lab/node_queries.h"
#include "tools/boot.h"
#include "tools/interfaces.h"

namespace hicain::agent {
namespace {

// As `ip` takes them.
std::vector<std::string> addresses_of(const std::string& interface) {
  std::vector<std::string> found;
  for (const lab::InterfaceAddress& each : lab::ipv4_addresses()) {
    if (each.interface == interface) found.push_back(fmt::format("{}/{}", each.address, each.prefix));
  }
  return found;
}

void give(const std::string& interface, const std::vector<std::string>& addresses) {
  for (const std::string& address : addresses)
    run_checked({"ip", "address", "replace", address, "dev", interface});
  run_checked({"ip", "link", "set", interface, "up"});
}

// An interface takes its addresses with it when it goes.
struct Memory {
  unsigned infiniband = 0;
  std::vector<std::string> addresses;
};

// The kernel unlists an interface before it removes the addresses, so a list taken before that is whole.
void remember(const Interface& infiniband, Memory& memory) {
  std::vector<std::string> addresses = addresses_of(infiniband.name);
  if (if_nametoindex(infiniband.name.c_str()) == infiniband.index) memory.addresses = std::move(addresses);
}

void move_to_infiniband(const PortInterfaces& port, const std::string& name, Memory& memory) {
  memory = {.infiniband = port.infiniband->index, .addresses = addresses_of(port.ethernet.name)};
  give(name, memory.addresses);
  for (const std::string& address : memory.addresses | std::views::reverse) {
    run_checked({"ip", "address", "delete", address, "dev", port.ethernet.name});
  }
}

// `memories` are by the index of the Ethernet interface.
void look(std::map<unsigned, Memory>& memories) {
  const std::vector<PortInterfaces> ports = find_adapter_ports();
  std::vector<const PortInterfaces*> fresh;
  std::vector<Renaming> names;
  for (unsigned index = 0; index < ports.size(); ++index) {
    const PortInterfaces& port = ports[index];
    Memory& memory = memories[port.ethernet.index];
    if (port.infiniband && port.infiniband->index == memory.infiniband) {
      remember(*port.infiniband, memory);
      continue;
    }
    const Memory lost = std::exchange(memory, {});
    if (!lost.addresses.empty()) give(port.ethernet.name, lost.addresses);
    if (!port.infiniband) continue;
    fresh.push_back(&port);
    names.push_back({.interface = *port.infiniband, .name = lab::infiniband_interface(index)});
  }
  // The kernel takes the lowest free name, which may be another port's.
  rename_interfaces(names);
  for (size_t i = 0; i < fresh.size(); ++i) {
    move_to_infiniband(*fresh[i], names[i].name, memories[fresh[i]->ethernet.index]);
  }
}

}  // namespace

void follow_link_layers() {
  const runtime::Fd notices(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  const sockaddr_nl groups{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR};
  if (bind(notices.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0) {
    lab::throw_errno("cannot watch the interfaces");
  }
  std::map<unsigned, Memory> memories;
  for (;;) {
    try {
      look(memories);
    } catch (const std::exception& error) {
      std::cerr << "hicain-agent: " << error.what() << '\n';
    }
    char first_byte = 0;
    recv(notices.get(), &first_byte, 1, 0);
    while (recv(notices.get(), &first_byte, 1, MSG_DONTWAIT) > 0) {
    }
  }
}

}  // namespace hicain::agent
