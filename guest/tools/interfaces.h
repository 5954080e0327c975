// The guest's network interfaces, and which of them belong to the ports of our adapters.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hicain::agent {

struct Interface {
  std::string name;
  unsigned index = 0;  // The kernel's, which a new interface of the same name does not share.
};

struct PortInterfaces {
  Interface ethernet;                   // It has no carrier while the port is InfiniBand.
  std::optional<Interface> infiniband;  // It exists only while the port is InfiniBand.
};

// In the order of the adapters on the bus, and of their ports.
std::vector<PortInterfaces> find_adapter_ports();

struct Renaming {
  Interface interface;
  std::string name;
};

// A new name may be the old one of another in the list. An interface whose new name is taken by something
// else keeps its old one, and the list is corrected.
void rename_interfaces(std::vector<Renaming>& changes);

}  // namespace hicain::agent
