// A lab's switches, their mesh and the subnet manager. It does no I/O and makes no cables: its owner plugs
// those in, injects the topology's faults, and polls.
#pragma once

#include <deque>

#include "base/link_terms.h"
#include "fabric/topology.h"
#include "subnet/manager.h"
#include "switch/mesh.h"
#include "switch/switch.h"

namespace hicain::fabric {

class Network {
 public:
  // Every port has its link layer and settings, and is disabled if it is `down`. The seed decides the
  // switches' random choices.
  explicit Network(Topology topology, uint64_t seed = 1);

  [[nodiscard]] const Topology& topology() const { return topology_; }
  switching::Switch& core(unsigned owner) { return switches_[owner]; }
  subnet::Manager& manager() { return manager_; }
  [[nodiscard]] const subnet::Manager& manager() const { return manager_; }

  // What the port tells the adapter that is plugged into it.
  [[nodiscard]] LinkTerms terms(SwitchPort where) const;
  // Zero if no port has a rate.
  [[nodiscard]] BitRate highest_rate() const { return ports_at_rate_.rbegin()->first; }

  // The link layer and the line change at both ends of the port's cable.
  Result<> set_mode(SwitchPort where, LinkMode mode);
  void configure(SwitchPort where, const switching::PortSettings& settings);
  void set_buffer(unsigned owner, const switching::BufferSettings& buffer);
  void set_dcqcn(const DcqcnSettings& dcqcn) { topology_.dcqcn = dcqcn; }

 private:
  void apply_mode(SwitchPort where);

  Topology topology_;
  std::map<BitRate, size_t> ports_at_rate_;
  switching::Mesh mesh_;
  std::deque<switching::Switch> switches_;
  subnet::Manager manager_;
};

// Port N is InfiniBand port N+1.
inline subnet::PortNumber to_port_number(std::optional<unsigned> port) {
  return port ? *port + 1 : subnet::kNoPort;
}

}  // namespace hicain::fabric
