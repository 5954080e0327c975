// rtnetlink through libmnl. The kernel answers within the call that asks, so nothing here waits.
#include "host/network_routes.h"

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace hicain::host {
namespace {

using runtime::Fd;
using runtime::system_failure;

template <typename Body>
class Request {
 public:
  Request(uint16_t type, uint16_t flags, const Body& body) : header_(mnl_nlmsg_put_header(bytes_.data())) {
    header_->nlmsg_type = type;
    header_->nlmsg_flags = NLM_F_REQUEST | flags;
    std::memcpy(mnl_nlmsg_put_extra_header(header_, sizeof body), &body, sizeof body);
  }
  [[nodiscard]] nlmsghdr* get() const { return header_; }

 private:
  alignas(nlmsghdr) std::array<char, 256> bytes_{};
  nlmsghdr* header_;
};

// By their type.
using Attributes = std::map<uint16_t, const nlattr*>;

int collect(const nlattr* attribute, void* attributes) {
  (*static_cast<Attributes*>(attributes))[mnl_attr_get_type(attribute)] = attribute;
  return MNL_CB_OK;
}

Attributes attributes_of(const nlmsghdr* message, size_t body_size) {
  Attributes attributes;
  mnl_attr_parse(message, body_size, collect, &attributes);
  return attributes;
}

Attributes nested_in(const nlattr* attribute) {
  Attributes attributes;
  if (attribute != nullptr) mnl_attr_parse_nested(attribute, collect, &attributes);
  return attributes;
}

bool copy_payload(const nlattr* attribute, std::span<uint8_t> target) {
  if (attribute == nullptr || mnl_attr_get_payload_len(attribute) != target.size()) return false;
  std::memcpy(target.data(), mnl_attr_get_payload(attribute), target.size());
  return true;
}

int read_link(const nlmsghdr* message, void* interfaces) {
  const auto& link = *static_cast<const ifinfomsg*>(mnl_nlmsg_get_payload(message));
  Attributes attributes = attributes_of(message, sizeof link);
  KernelInterface& interface = (*static_cast<KernelInterfaces*>(interfaces))[link.ifi_index];
  interface.name = mnl_attr_get_str(attributes[IFLA_IFNAME]);
  interface.up = (link.ifi_flags & IFF_UP) != 0;
  interface.running = (link.ifi_flags & IFF_RUNNING) != 0;
  interface.mtu = mnl_attr_get_u32(attributes[IFLA_MTU]);
  copy_payload(attributes[IFLA_ADDRESS], interface.mac);

  Attributes info = nested_in(attributes[IFLA_LINKINFO]);
  const bool is_vlan =
      info[IFLA_INFO_KIND] != nullptr && std::strcmp(mnl_attr_get_str(info[IFLA_INFO_KIND]), "vlan") == 0;
  if (is_vlan && attributes[IFLA_LINK] != nullptr) {
    interface.parent = mnl_attr_get_u32(attributes[IFLA_LINK]);
    interface.vlan = mnl_attr_get_u16(nested_in(info[IFLA_INFO_DATA])[IFLA_VLAN_ID]);
  }
  return MNL_CB_OK;
}

int read_address(const nlmsghdr* message, void* interfaces) {
  const auto& header = *static_cast<const ifaddrmsg*>(mnl_nlmsg_get_payload(message));
  Attributes attributes = attributes_of(message, sizeof header);
  // With a peer, IFA_ADDRESS is the peer's.
  const nlattr* local = attributes[attributes[IFA_LOCAL] != nullptr ? IFA_LOCAL : IFA_ADDRESS];
  KernelAddress address{.prefix_length = header.ifa_prefixlen};
  std::span<uint8_t> bytes = address.ip.bytes;
  if (header.ifa_family == AF_INET) {
    std::ranges::copy(wire::Gid::kIpv4Prefix, bytes.begin());
    bytes = bytes.subspan(wire::Gid::kIpv4Offset);
  }
  if (copy_payload(local, bytes))
    (*static_cast<KernelInterfaces*>(interfaces))[header.ifa_index].addresses.push_back(address);
  return MNL_CB_OK;
}

}  // namespace

Result<Fd> RouteSocket::open_blank() {
  Fd blank(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  if (!blank) return system_failure("cannot open a netlink socket");
  return blank;
}

Result<> RouteSocket::subscribe(const Fd& notices) {
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  if (::bind(notices.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0)
    return system_failure("cannot watch a node's interfaces");
  return {};
}

// A notice is only a sign to look again, so one that was lost does no harm.
void RouteSocket::discard_notices(const Fd& notices) {
  char first_byte = 0;
  while (::recv(notices.get(), &first_byte, 1, 0) > 0 || errno == ENOBUFS) {
  }
}

RouteSocket::RouteSocket(Fd blank) : socket_(mnl_socket_fdopen(blank.release()), mnl_socket_close) {}

Result<> RouteSocket::ask(nlmsghdr* request, Reader reader, void* result) {
  if (mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0) return system_failure("netlink");
  alignas(nlmsghdr) std::array<char, 32768> reply;
  for (;;) {
    const ssize_t size = mnl_socket_recvfrom(socket_.get(), reply.data(), reply.size());
    const int status = size < 0 ? MNL_CB_ERROR : mnl_cb_run(reply.data(), size, 0, 0, reader, result);
    if (status == MNL_CB_STOP) return {};
    if (status != MNL_CB_ERROR) continue;
    auto error = system_failure("netlink");
    // The rest of a dump that a change has interrupted.
    while (mnl_socket_recvfrom(socket_.get(), reply.data(), reply.size()) > 0) {
    }
    return error;
  }
}

Result<KernelInterfaces> RouteSocket::read_interfaces() {
  KernelInterfaces interfaces;
  return ask(Request(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}).get(), read_link, &interfaces)
      .and_then(
          [&] { return ask(Request(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}).get(), read_address, &interfaces); })
      .map([&] { return std::move(interfaces); });
}

Result<> RouteSocket::set_up(uint32_t ifindex, bool up) {
  const ifinfomsg link{
      .ifi_index = static_cast<int>(ifindex), .ifi_flags = up ? unsigned{IFF_UP} : 0U, .ifi_change = IFF_UP};
  return ask(Request(RTM_NEWLINK, NLM_F_ACK, link).get());
}

Result<> RouteSocket::configure(uint32_t ifindex, unsigned mtu, const std::optional<wire::Mac>& mac) {
  const Request request(RTM_NEWLINK, NLM_F_ACK, ifinfomsg{.ifi_index = static_cast<int>(ifindex)});
  mnl_attr_put_u32(request.get(), IFLA_MTU, mtu);
  if (mac) mnl_attr_put(request.get(), IFLA_ADDRESS, mac->size(), mac->data());
  return ask(request.get());
}

Result<> RouteSocket::change_address(uint16_t type, uint16_t flags, uint32_t ifindex,
                                     const KernelAddress& address) {
  const Request request(
      type, NLM_F_ACK | flags,
      ifaddrmsg{.ifa_family = AF_INET, .ifa_prefixlen = address.prefix_length, .ifa_index = ifindex});
  const auto ipv4 = std::span(address.ip.bytes).subspan(wire::Gid::kIpv4Offset);
  mnl_attr_put(request.get(), IFA_LOCAL, ipv4.size(), ipv4.data());
  return ask(request.get());
}

Result<> RouteSocket::add_address(uint32_t ifindex, const KernelAddress& address) {
  return change_address(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, ifindex, address);
}

Result<> RouteSocket::delete_address(uint32_t ifindex, const KernelAddress& address) {
  return change_address(RTM_DELADDR, 0, ifindex, address);
}

}  // namespace hicain::host
