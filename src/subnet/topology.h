// The subnet as the built-in manager has found it.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "subnet/control_port.h"

namespace hicain::subnet {

inline constexpr uint16_t kFirstSwitchLid = 0x8000;

struct SwitchPort {
  size_t index = 0;  // Of the switch.
  PortNumber port = 0;

  auto operator<=>(const SwitchPort&) const = default;
};

// An adapter's port that has been given a LID, or a switch's own.
struct EndPort {
  SwitchPort at;
  wire::Lid lid{};
  uint8_t lmc = 0;
  wire::Attribute node_info;
  wire::Attribute description;
  wire::Attribute port_info;
  wire::Attribute pkeys;

  [[nodiscard]] uint64_t guid() const { return node_info.get(wire::node_info::kPortGuid); }
  [[nodiscard]] wire::Gid gid() const { return wire::Gid::from(wire::kDefaultGidPrefix, guid()); }
  [[nodiscard]] PortNumber number() const { return node_info.get(wire::node_info::kLocalPort); }
  [[nodiscard]] std::string name() const;
  [[nodiscard]] unsigned lids() const { return 1U << lmc; }
  [[nodiscard]] bool owns(wire::Lid other) const {
    return wire::number(other) >> lmc == wire::number(lid) >> lmc;
  }
  // The port's P_Key for that partition, or zero.
  [[nodiscard]] uint16_t membership(uint16_t pkey) const;
};

struct ManagedSwitch {
  ControlPort* control = nullptr;
  std::map<PortNumber, SwitchPort> peers;  // The cables to other switches.
  std::map<wire::Lid, PortNumber> pinned;
  // Routing sets these.
  size_t root = 0;  // The first switch of those that it can reach.
  size_t depth = 0;
  PortNumber uplink = kNoPort;  // Towards the root, on the tree that multicast follows.

  [[nodiscard]] SwitchTables& tables() const { return control->agent().tables(); }
  // These reach the agent directly, with no M_Key.
  [[nodiscard]] wire::Attribute read(uint16_t attribute, uint32_t modifier = 0) const;
  void write(uint16_t attribute, uint32_t modifier, const wire::Attribute& value, Time now) const;
};

struct Topology {
  std::vector<ManagedSwitch> switches;
  std::map<SwitchPort, EndPort> ports;
  uint32_t activity = 0;

  [[nodiscard]] static wire::Lid lid_of_switch(size_t index) {
    return static_cast<wire::Lid>(kFirstSwitchLid + index);
  }
  [[nodiscard]] bool connected(const EndPort& one, const EndPort& other) const {
    return switches[one.at.index].root == switches[other.at.index].root;
  }
  [[nodiscard]] wire::Attribute sm_info() const;
};

}  // namespace hicain::subnet
