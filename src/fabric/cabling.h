// Turns a lab's wishes for cables into ports: chooses those that were left open, and their link layers.
#pragma once

#include "fabric/topology.h"
#include "fabric/yaml_fields.h"

namespace hicain::fabric {

// A link layer that a line of the file asks for.
struct ModeWish {
  LinkMode mode = LinkMode::kEthernet;
  unsigned line = 0;
};

struct SwitchWish {
  std::string name;
  std::optional<unsigned> ports;               // Else as many as it needs,
  unsigned least_ports = kDefaultSwitchPorts;  // and at least these.
  std::optional<ModeWish> mode;
  std::shared_ptr<const yaml::Fields> settings;
  unsigned line = 0;
};

struct CableWish {
  std::array<PortName, 2> ends;
  std::optional<ModeWish> mode;
  std::shared_ptr<const yaml::Fields> settings;
  unsigned line = 0;
};

// Everything here throws yaml::Mistake.
class Cabling {
 public:
  // The topology has its nodes with their adapters, and its switches with no ports yet.
  Cabling(Topology& topology, std::vector<SwitchWish> switches)
      : lab_(topology), switches_(std::move(switches)) {}

  // Ports that no cable names go to the switch if the lab has just one, and otherwise stay unplugged.
  // Returns one of the daemon's ports on each cable, in the order of the wishes.
  std::vector<SwitchPort> connect(std::vector<CableWish> cables);
  // A wish holds for both ends of the port's cable.
  void wish_mode(SwitchPort port, ModeWish wish);
  // Gives the other ports their switch's link layer, or else the lab's, and checks the result.
  void settle_modes(ModeWish lab_mode);

 private:
  using End = std::variant<std::monostate, AdapterPort, SwitchPort>;

  End claim_named_port(const PortName& name, unsigned line);
  std::optional<AdapterPort> claim_free_adapter_port(unsigned node, std::optional<unsigned> adapter);
  SwitchPort claim_free_switch_port(unsigned owner, unsigned line);
  void claim(const End& end, unsigned line);
  void choose_adapter_ports(std::vector<CableWish>& cables, std::vector<std::array<End, 2>>& ends);
  void resize(unsigned owner, size_t ports, unsigned line);
  SwitchPort join(End first, End second, unsigned line);
  void plug(SwitchPort port, const End& peer);
  [[nodiscard]] ModeWish mode_of(SwitchPort port, ModeWish lab_mode) const;

  Topology& lab_;
  std::vector<SwitchWish> switches_;
  std::vector<unsigned> next_free_ = std::vector<unsigned>(switches_.size());
  size_t lab_ports_ = 0;
  std::map<End, unsigned> claims_;  // The line of the cable in each port.
  std::map<SwitchPort, ModeWish> modes_;
};

}  // namespace hicain::fabric
