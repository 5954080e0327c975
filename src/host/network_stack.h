// The isolated tier: the kernel's network stack on a node's ports. Its packets cross the switch, and the
// ports' addresses, MTU and state follow its interfaces.
#pragma once

#include <array>

#include "host/extension.h"
#include "host/network_device.h"
#include "host/network_routes.h"
#include "host/services/services.h"
#include "runtime/event_loop.h"

namespace hicain::host {

class Node;

// Opened in the node's network namespace.
struct NetworkDescriptors {
  runtime::Fd requests;
  runtime::Fd notices;
  std::vector<std::array<runtime::Fd, 2>> devices;  // For each port, a blank one for each link layer.
};

class NetworkStack final : public Extension {
 public:
  using Complaint = std::function<void(const std::string& text)>;

  NetworkStack(Node& node, services::Services& services, NetworkDescriptors descriptors, Complaint complain);

  // Whether the kernel would send a packet through the port now.
  [[nodiscard]] bool is_running(const Port& port) const;

  bool poll(Time now) override;
  void on_frame(Port& port, const wire::EthernetHeader& header, Frame frame) override;

 private:
  struct Interface {
    runtime::Fd blank;
    std::optional<NetworkDevice> device;
    runtime::Watch watch;
    bool readable = false;
    std::vector<uint8_t> refused;  // A packet that found the port full.
  };

  // What the kernel has to be told of a port.
  struct Link {
    bool infiniband = false;
    bool carrier = false;
    unsigned ipoib_mtu = 0;

    bool operator==(const Link&) const = default;
  };

  struct Attachment {
    std::array<Interface, 2> interfaces;  // Ethernet's, then InfiniBand's.
    std::optional<Link> link;
    bool running = false;
  };

  [[nodiscard]] Link link_of(const Port& port) const;
  Result<> make_interface(const Port& port, bool infiniband);
  Result<> follow(const Port& port, const Link& link);
  Result<> move_addresses(const Port& port);
  void read_kernel();
  bool send(Port& port, bool infiniband, std::span<const uint8_t> packet);
  bool transmit(Port& port, bool infiniband);

  Node& node_;
  services::Services& services_;
  Complaint complain_;
  RouteSocket routes_;
  runtime::Fd notices_;
  runtime::Watch notices_watch_;
  std::vector<Attachment> attachments_;  // By port index.
};

}  // namespace hicain::host
