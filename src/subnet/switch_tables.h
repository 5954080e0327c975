// The tables by which a switch forwards InfiniBand packets.
#pragma once

#include <bitset>
#include <vector>

#include "subnet/port.h"

namespace hicain::subnet {

inline constexpr size_t kUnicastLids = number(wire::Lid::kFirstMulticast);
inline constexpr size_t kMulticastLids = 1024;

using PortSet = std::bitset<256>;

// The vectors grow as entries are written.
struct SwitchTables {
  std::vector<PortNumber> linear;
  uint16_t linear_top = 0;  // Entries above it do not count.
  std::vector<PortSet> multicast;
  std::vector<std::vector<SlToVl>> sl_to_vl;  // By output port, then input port.

  [[nodiscard]] PortNumber route(wire::Lid dlid) const {
    return number(dlid) <= linear_top && number(dlid) < linear.size() ? linear[number(dlid)] : kNoPort;
  }
  void set_route(wire::Lid dlid, PortNumber port) {
    if (number(dlid) >= linear.size()) linear.resize(number(dlid) + 1, kNoPort);
    linear[number(dlid)] = port;
  }

  [[nodiscard]] PortSet members(wire::Lid mlid) const {
    const size_t index = number(mlid) - kUnicastLids;
    return index < multicast.size() ? multicast[index] : PortSet();
  }
  void set_members(wire::Lid mlid, const PortSet& ports) {
    const size_t index = number(mlid) - kUnicastLids;
    if (index >= multicast.size()) multicast.resize(index + 1);
    multicast[index] = ports;
  }

  [[nodiscard]] SlToVl vls(PortNumber in, PortNumber out) const {
    return out < sl_to_vl.size() && in < sl_to_vl[out].size() ? sl_to_vl[out][in] : SlToVl();
  }
  void set_vls(PortNumber in, PortNumber out, SlToVl table) {
    if (out >= sl_to_vl.size()) sl_to_vl.resize(out + 1);
    if (in >= sl_to_vl[out].size()) sl_to_vl[out].resize(in + 1);
    sl_to_vl[out][in] = table;
  }
};

}  // namespace hicain::subnet
