// One RDMA device of a host node: an adapter, its ports, and the contexts that programs have opened on it.
#pragma once

#include <deque>
#include <map>

#include "host/numbers.h"
#include "host/pipe.h"
#include "host/port.h"
#include "nic/adapter.h"

namespace hicain::host {

class Context;
class Node;

class Device final : public nic::EventSink {
 public:
  // Lower numbers, and domain 0, are for extensions.
  static constexpr uint32_t kFirstNumber = 16;

  struct Pools {
    // A peer's connection manager would take a number that comes back soon for a stale connection.
    Numbers qps{kFirstNumber, HICAIN_MAX_QP, HICAIN_MAX_QP};
    Numbers cqs{kFirstNumber, HICAIN_MAX_CQ};
    Numbers srqs{kFirstNumber, HICAIN_MAX_SRQ};
    Numbers ahs{kFirstNumber, HICAIN_MAX_AH, 256};
    Numbers pds{1, HICAIN_MAX_PD};
    Numbers keys{kFirstNumber, HICAIN_MAX_KEYS, 256};
    uint8_t key_tag = 0;
  };

  // `index` counts from 0 in the node, and `first_port` is the index of its first port there.
  Device(Node& node, unsigned index, unsigned first_port, const subnet::NodeIdentity& identity,
         std::span<const PortSettings> ports);

  [[nodiscard]] Node& node() const { return node_; }
  [[nodiscard]] unsigned index() const { return index_; }
  [[nodiscard]] std::string name() const;
  [[nodiscard]] uint64_t guid() const { return guid_; }
  nic::Adapter& adapter() { return adapter_; }
  std::deque<Port>& ports() { return ports_; }
  // Ports count from 1.
  Port* find_port(uint32_t number) { return number - 1 < ports_.size() ? &ports_[number - 1] : nullptr; }

  Pools& pools() { return pools_; }
  // Each adds and removes itself.
  std::vector<Context*>& contexts() { return contexts_; }
  // By inode. A completion channel lasts while a program has it open or a CQ uses it.
  std::map<uint64_t, std::shared_ptr<EventChannel>>& channels() { return channels_; }

  bool poll(Time now);
  void post(hicain_event_type type, uint32_t object) override;
  // For a change of link layer, which programs take to be fixed.
  void fail_contexts();

 private:
  std::vector<nic::PortParts> add_ports(unsigned first_port, std::span<const PortSettings> ports);
  void announce(Port& port, hicain_event_type type);

  Node& node_;
  unsigned index_;
  uint64_t guid_;
  std::deque<Port> ports_;
  nic::Adapter adapter_;
  Pools pools_;
  std::vector<Context*> contexts_;
  std::map<uint64_t, std::shared_ptr<EventChannel>> channels_;
};

}  // namespace hicain::host
