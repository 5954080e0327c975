// What a kernel would supply to a host node above verbs: management datagrams, rdma_cm and address
// resolution. It does no I/O. Poll it after its adapters, at its deadline, and after any call.
#pragma once

#include <memory>
#include <set>

#include "host/services/device_file.h"
#include "host/services/port_services.h"

namespace hicain::host::services {

class RdmaCm;

class Services {
 public:
  Services(std::function<Time()> clock, uint32_t seed);
  // Files must be closed before this, and the adapters must outlive it.
  ~Services();

  // `node_guid` and `device_index` are the adapter's, as libibverbs knows them.
  PortServices& add_port(nic::Adapter& adapter, uint8_t number, uint64_t node_guid, uint32_t device_index,
                         PortServices::FrameSender send_frame);
  // Ports count from 0, in the order in which they were added.
  [[nodiscard]] PortServices& port(size_t index) const { return *ports_[index]; }
  // What was bound to the port is told that its device has gone.
  void on_link_layer_changed(PortServices& port);

  bool poll(Time now);
  [[nodiscard]] Time deadline() const { return agenda_.deadline(); }

  [[nodiscard]] std::unique_ptr<DeviceFile> open_rdma_cm();
  [[nodiscard]] static std::unique_ptr<DeviceFile> open_umad(PortServices& port);
  // Null while it is open already.
  [[nodiscard]] static std::unique_ptr<DeviceFile> open_issm(PortServices& port);

  // The ports on which rdma_cm listens, if they may have changed since the last call.
  std::optional<std::set<uint16_t>> take_listeners();

 private:
  Agenda agenda_;
  std::minstd_rand random_;
  std::vector<std::unique_ptr<PortServices>> ports_;
  std::unique_ptr<RdmaCm> cm_;
};

}  // namespace hicain::host::services
