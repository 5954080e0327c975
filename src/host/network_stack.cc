// Joins each port to a tap or a tun, and keeps the two in step.
#include "host/network_stack.h"

#include <algorithm>

#include "host/names.h"
#include "host/node.h"

namespace hicain::host {
namespace {

constexpr unsigned kEthernetMtu = 9000;
constexpr unsigned kBatch = 64;
// MLD reports are for routers. Without this filter every node would hear every other start.
constexpr wire::Mac kMulticastRouters = {0x33, 0x33, 0, 0, 0, 0x16};

std::vector<KernelAddress> ipv4_addresses(const KernelInterface& interface) {
  std::vector<KernelAddress> found = interface.addresses;
  std::erase_if(found, [](const KernelAddress& address) { return !address.ip.is_ipv4(); });
  return found;
}

// Those of the interface, and of the VLANs on it.
std::vector<Address> addresses_on(uint32_t ifindex, const KernelInterfaces& interfaces) {
  std::vector<Address> addresses;
  for (const auto& [index, interface] : interfaces) {
    if (index != ifindex && interface.parent != ifindex) continue;
    for (const KernelAddress& address : interface.addresses) {
      addresses.push_back({.ip = address.ip,
                           .prefix_length = address.prefix_length,
                           .vlan = index == ifindex ? std::nullopt : std::optional(interface.vlan),
                           .interface = interface.name,
                           .interface_index = index});
    }
  }
  // The usual address takes the first free GID, whatever else the kernel has made by then.
  std::ranges::stable_partition(addresses,
                                [&](const Address& each) { return each.interface_index == ifindex; });
  return addresses;
}

}  // namespace

NetworkStack::NetworkStack(Node& node, services::Services& services, NetworkDescriptors descriptors,
                           Complaint complain)
    : node_(node),
      services_(services),
      complain_(std::move(complain)),
      routes_(std::move(descriptors.requests)),
      notices_(std::move(descriptors.notices)),
      attachments_(node.ports().size()) {
  RouteSocket::subscribe(notices_).map_error(complain_);
  notices_watch_ = node.loop().watch(notices_.get(), EPOLLIN, [this](uint32_t) {
    RouteSocket::discard_notices(notices_);
    // At once, so that a program that has just added an address finds its GID.
    read_kernel();
    node_.wake();
  });
  for (size_t index = 0; index < attachments_.size(); ++index) {
    auto& interfaces = attachments_[index].interfaces;
    for (const bool infiniband : {false, true})
      interfaces.at(infiniband).blank = std::move(descriptors.devices[index].at(infiniband));
    services::PortServices& port = services.port(index);
    port.answers_neighbours = false;
    port.ipoib.on_ip([&tun = interfaces[1].device](std::span<const uint8_t> packet) {
      if (tun) tun->give(packet);
    });
  }
  node.wake();
}

bool NetworkStack::is_running(const Port& port) const {
  const Attachment& attachment = attachments_[port.index()];
  return attachment.running && attachment.link && attachment.link->carrier;
}

NetworkStack::Link NetworkStack::link_of(const Port& port) const {
  if (!port.is_infiniband()) return {.carrier = port.link_up()};
  const auto mtu = static_cast<unsigned>(services_.port(port.index()).ipoib.mtu());
  return {.infiniband = true, .carrier = port.link_up() && mtu != 0, .ipoib_mtu = mtu};
}

Result<> NetworkStack::make_interface(const Port& port, bool infiniband) {
  Interface& interface = attachments_[port.index()].interfaces.at(infiniband);
  if (interface.device) return {};
  auto device = NetworkDevice::attach(std::move(interface.blank), port.index(), infiniband);
  if (!device) return failure(device.error());
  interface.device = std::move(*device);
  interface.watch =
      node_.loop().watch(interface.device->fd(), EPOLLIN | EPOLLET, [this, &interface](uint32_t) {
        interface.readable = true;
        node_.wake();
      });
  if (infiniband) return {};
  return routes_.configure(interface.device->ifindex(), kEthernetMtu, port.mac());
}

// To the interface of the port's link layer. The first time, that gets the usual address.
Result<> NetworkStack::move_addresses(const Port& port) {
  auto interfaces = routes_.read_interfaces();
  if (!interfaces) return failure(interfaces.error());
  const uint32_t from = interface_index(port.index(), !port.is_infiniband());
  const uint32_t to = port.interface_index();
  const std::vector<KernelAddress> addresses = ipv4_addresses((*interfaces)[from]);
  if (!attachments_[port.index()].link && addresses.empty() && ipv4_addresses((*interfaces)[to]).empty()) {
    return routes_.add_address(to, {wire::Gid::from_ipv4(usual_address(node_.number(), port.index()).data()),
                                    static_cast<uint8_t>(node_.prefix_length())});
  }
  for (const KernelAddress& address : addresses) {
    if (auto added = routes_.add_address(to, address); !added) return added;
  }
  // A subnet's first address would take the others along.
  for (auto address = addresses.rbegin(); address != addresses.rend(); ++address) {
    if (auto deleted = routes_.delete_address(from, *address); !deleted) return deleted;
  }
  return {};
}

// As in a VM, the Ethernet interface is always there, and has no carrier while the port is InfiniBand.
Result<> NetworkStack::follow(const Port& port, const Link& link) {
  const Attachment& attachment = attachments_[port.index()];
  if (auto made = make_interface(port, false).and_then([&] { return make_interface(port, link.infiniband); });
      !made)
    return made;
  const NetworkDevice& tap = *attachment.interfaces[0].device;
  const std::optional<NetworkDevice>& tun = attachment.interfaces[1].device;
  if (link.ipoib_mtu != 0)
    routes_.configure(tun->ifindex(), link.ipoib_mtu, std::nullopt).map_error(complain_);
  Result<> outcome;
  if (!attachment.link || attachment.link->infiniband != link.infiniband) {
    // The kernel may take a second to notice a carrier, unless that comes to an interface which is up.
    tap.set_carrier(false);
    if (tun) tun->set_carrier(false);
    outcome =
        move_addresses(port).and_then([&] { return routes_.set_up(tap.ifindex(), true); }).and_then([&] {
          return tun ? routes_.set_up(tun->ifindex(), link.infiniband) : Result<>();
        });
  }
  (link.infiniband ? *tun : tap).set_carrier(link.carrier);
  return outcome;
}

// A dump that a change interrupts fails, but that change brings a notice.
void NetworkStack::read_kernel() {
  auto interfaces = routes_.read_interfaces();
  if (!interfaces) return;
  for (Port* port : node_.ports()) {
    if (!attachments_[port->index()].link) continue;
    const KernelInterface& ethernet = (*interfaces)[interface_index(port->index(), false)];
    port->set_mtu(ethernet.up ? ethernet.mtu : 0);
    port->set_addresses(addresses_on(port->interface_index(), *interfaces));
    attachments_[port->index()].running = (*interfaces)[port->interface_index()].running;
  }
}

bool NetworkStack::send(Port& port, bool infiniband, std::span<const uint8_t> packet) {
  if (infiniband != port.is_infiniband()) return true;
  return infiniband ? services_.port(port.index()).ipoib.send_ip(packet) : port.send_frame(packet);
}

// While the port is full, packets wait in the kernel's queue.
bool NetworkStack::transmit(Port& port, bool infiniband) {
  Interface& interface = attachments_[port.index()].interfaces.at(infiniband);
  if (!interface.readable) return false;
  bool worked = !interface.refused.empty();
  if (worked && !send(port, infiniband, interface.refused)) return false;
  interface.refused.clear();
  std::array<uint8_t, kMaxFrameSize + 1> buffer;  // The port drops what is too long.
  for (unsigned count = 0; count < kBatch; ++count) {
    const std::span<const uint8_t> packet = interface.device->take(buffer);
    interface.readable = !packet.empty();
    if (packet.empty()) break;
    worked = true;
    if (send(port, infiniband, packet)) continue;
    interface.refused.assign(packet.begin(), packet.end());
    break;
  }
  return worked;
}

bool NetworkStack::poll(Time /*now*/) {
  bool worked = false;
  for (Port* port : node_.ports()) {
    Attachment& attachment = attachments_[port->index()];
    if (const Link link = link_of(*port); link != attachment.link) {
      follow(*port, link).map_error(complain_);
      attachment.link = link;
      read_kernel();
      worked = true;
    }
    for (const bool infiniband : {false, true}) worked |= transmit(*port, infiniband);
  }
  return worked;
}

void NetworkStack::on_frame(Port& port, const wire::EthernetHeader& header, Frame frame) {
  const std::optional<NetworkDevice>& tap = attachments_[port.index()].interfaces[0].device;
  if (tap && header.dst != kMulticastRouters) tap->give(frame.bytes);
}

}  // namespace hicain::host
