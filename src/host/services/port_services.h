// All that the node runs on one port, and how it follows the link and the subnet.
#pragma once

#include "host/services/connection_manager.h"
#include "host/services/ipoib.h"

namespace hicain::host::services {

class PortServices {
 public:
  using FrameSender = std::function<void(std::span<const uint8_t> frame)>;

  PortServices(LocalPort port, FrameSender send_frame, ConnectionManager::Listener listener);

  bool poll();
  // An event of the adapter's about this port. It takes effect at the next poll().
  void on_event(hicain_event_type type);
  // An Ethernet frame that is not RDMA.
  void on_frame(const wire::EthernetHeader& header, std::span<const uint8_t> frame);

  // Finds the link address of `ip`, which may be our own. `found` may be called at once.
  void resolve(const IpAddress& from, const wire::Gid& ip, Duration timeout, Neighbours::Found found,
               std::function<bool()> is_wanted = nullptr);
  // The same on Ethernet, from one of the port's GIDs.
  void find_mac(uint8_t gid_index, const wire::Gid& ip, std::function<void(std::optional<wire::Mac>)> done);

  LocalPort local;
  MadPort mad;
  SaClient administrator;
  Neighbours neighbours;
  Ipoib ipoib;
  ConnectionManager connections;
  bool answers_neighbours = true;  // on Ethernet; not if a kernel does
  bool has_manager = false;        // a program holds the port's issm device

 private:
  [[nodiscard]] LinkAddress link_address(const IpAddress& own) const;
  void send(const IpAddress& from, Discovery message, const Peer* to);

  FrameSender send_frame_;
  uint16_t ip_pkey_;
  bool subnet_changed_ = false;
};

}  // namespace hicain::host::services
