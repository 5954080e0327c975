// Joins a node to its services: rdma_cm, umad, and the resolution of addresses.
#pragma once

#include "host/extension.h"
#include "host/services/services.h"

namespace hicain::host {

class Node;

class ServiceExtension final : public Extension {
 public:
  explicit ServiceExtension(Node& node);

  services::Services& services() { return services_; }

  Opened open(std::string_view name, Port* port, Call& call) override;
  bool poll(Time now) override;
  [[nodiscard]] Time deadline() const override { return services_.deadline(); }
  void on_link(Port& port) override;
  void on_addresses(Port& port) override;
  void on_event(Port& port, hicain_event_type type) override { services_.port(port.index()).on_event(type); }
  void on_frame(Port& port, const wire::EthernetHeader& header, Frame frame) override {
    services_.port(port.index()).on_frame(header, frame.bytes);
  }

 private:
  void list_listeners(const std::set<uint16_t>& ports) const;

  Node& node_;
  services::Services services_;
  std::vector<bool> is_infiniband_;  // by port, as the services last knew it
};

}  // namespace hicain::host
