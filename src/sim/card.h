// One adapter of a simulated node, with what its host would give it: addresses, a key and a completion queue.
#pragma once

#include <array>

#include "base/link_terms.h"
#include "fabric/topology.h"
#include "nic/adapter.h"
#include "pci/identity.h"
#include "sim/cable_end.h"

namespace hicain::sim {

// Opens all memory, for reading and writing.
inline constexpr uint32_t kKey = 1 << HICAIN_KEY_INDEX_SHIFT;

// The programs on all the nodes: their memory, and what they do when a request completes.
class Application : public nic::Memory {
 public:
  virtual void on_completion(const hicain_cqe& cqe) = 0;
};

class Card final : private nic::EventSink {
 public:
  // `first` is the adapter's port 1, which is the node's port `first_index`, counting from 0.
  Card(fabric::AdapterPort first, unsigned first_index, size_t ports, Application& application,
       FrameStore& store, Time& alarm);

  CableEnd& cable(unsigned port) { return ports_[port - 1].cable; }
  nic::Counters& counters(unsigned port) { return ports_[port - 1].counters; }
  // Once the cable is joined. On Ethernet the port also makes itself known to the switches.
  void bring_up(unsigned port, bool infiniband, const LinkTerms& terms, Duration step, Time now);
  // Whether the port may send data. On InfiniBand a subnet manager decides.
  [[nodiscard]] bool is_active(unsigned port);
  // How others reach the port. `tagged` is for a fabric that reads the priority from a VLAN tag.
  [[nodiscard]] hicain_address address(unsigned port, bool tagged);

  // A reliable queue pair. One that only receives has no ring.
  uint32_t create_qp(std::unique_ptr<nic::SendRing> ring);
  // Takes it through every state up to that in `attr`.
  void connect(uint32_t qpn, hicain_qp_attr attr);
  // What it has not sent is forgotten.
  void reset(uint32_t qpn);
  // May be called from within poll().
  void ring_doorbell(uint32_t qpn);

  // Does all the work that is due, and sets the alarm.
  void poll(Time now);
  // These two fetch what poll() will need. The second follows pointers that the first brings.
  void prefetch_self() const;
  void prefetch_parts() const;

 private:
  // Its network stack takes every frame, and sends none.
  struct Port final : nic::NetworkClient {
    Port(FrameStore& store, Time& alarm, const wire::Mac& own) : cable(store, alarm), address(own) {}

    bool deliver(const wire::EthernetHeader& /*header*/, Frame /*frame*/) override { return true; }
    nic::Transmitted transmit(nic::Port& /*port*/) override { return nic::Transmitted::kNothing; }
    [[nodiscard]] wire::Mac mac() const override { return address; }

    CableEnd cable;
    nic::Counters counters;
    wire::Mac address;
  };

  std::vector<nic::PortParts> port_parts();
  [[nodiscard]] wire::Gid gid_of(unsigned port) const;
  void announce(unsigned port, Time due);

  void post(hicain_event_type /*type*/, uint32_t /*object*/) override {}

  Time& alarm_;
  std::vector<uint32_t> doorbells_;
  unsigned node_;
  unsigned first_index_;
  pci::Identity identity_;
  size_t port_count_;
  std::array<Port, HICAIN_MAX_PORTS> ports_;
  nic::Adapter adapter_;
  const nic::Port* first_port_ = adapter_.find_port(1);
  std::array<const nic::QueuePair*, 2> first_qps_{};
  uint32_t next_qpn_ = uint32_t{HICAIN_MAX_PORTS} * HICAIN_SPECIAL_QPS;
};

}  // namespace hicain::sim
