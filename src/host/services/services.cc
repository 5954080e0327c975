#include "host/services/services.h"

#include "host/services/event_channel.h"
#include "host/services/rdma_cm.h"
#include "host/services/umad.h"
#include "nic/adapter.h"

namespace hicain::host::services {

Services::Services(std::function<Time()> clock, uint32_t seed)
    : agenda_(std::move(clock)), random_(seed), cm_(std::make_unique<RdmaCm>(ports_, random_)) {}

Services::~Services() = default;

PortServices& Services::add_port(nic::Adapter& adapter, uint8_t number, uint64_t node_guid,
                                 uint32_t device_index, PortServices::FrameSender send_frame) {
  LocalPort local{adapter, *adapter.find_port(number), agenda_, random_, node_guid, device_index};
  return *ports_.emplace_back(std::make_unique<PortServices>(
      std::move(local), std::move(send_frame),
      [this, index = ports_.size()](Connection& connection, const wire::Mad& request) {
        return cm_->on_request(port(index), connection, request);
      }));
}

void Services::on_link_layer_changed(PortServices& port) {
  cm_->remove_from(port);
  port.on_event(HICAIN_EVENT_PORT_ERR);
}

bool Services::poll(Time now) {
  // Messages come before timers, so that an answer that waited while we were off the CPU still counts.
  bool worked = false;
  for (const auto& port : ports_) worked |= port->poll();
  return agenda_.run(now) || worked;
}

std::unique_ptr<DeviceFile> Services::open_rdma_cm() {
  return std::make_unique<EventChannel>(*cm_);
}

std::unique_ptr<DeviceFile> Services::open_umad(PortServices& port) {
  return std::make_unique<UmadFile>(port);
}

std::unique_ptr<DeviceFile> Services::open_issm(PortServices& port) {
  return port.has_manager ? nullptr : std::make_unique<ManagerFile>(port);
}

std::optional<std::set<uint16_t>> Services::take_listeners() {
  return cm_->take_listeners_changed() ? std::optional(cm_->listening_ports()) : std::nullopt;
}

}  // namespace hicain::host::services
