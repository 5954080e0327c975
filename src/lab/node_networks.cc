// Fetches the nodes' descriptors from their namespaces, keeps the network's file true, and mends cut
// connections.
#include "lab/node_networks.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include "fabric/log.h"
#include "host/network_stack.h"
#include "lab/addresses.h"
#include "lab/errand.h"
#include "lab/errors.h"
#include "lab/namespaces.h"
#include "runtime/unix_socket.h"

namespace hicain::lab {
namespace {

using runtime::Fd;

// The daemon could not come back from a node's namespace, so a child goes.
std::vector<host::NetworkDescriptors> open_in_namespaces(const LabDir& dir,
                                                         const std::vector<host::Node*>& nodes) {
  Errand errand([&](const Errand::Parent& parent) {
    const auto hand_over_two = [&](Result<Fd> (*open)()) {
      parent.hand_over({value_or_throw(open()).get(), value_or_throw(open()).get()});
    };
    for (const host::Node* node : nodes) {
      join_node_network(dir, node->number());
      hand_over_two(host::RouteSocket::open_blank);
      for (size_t port = 0; port < node->ports().size(); ++port)
        hand_over_two(host::NetworkDevice::open_blank);
    }
  });
  std::vector<host::NetworkDescriptors> all;
  for (const host::Node* node : nodes) {
    std::vector<Fd> two = errand.receive(2);
    all.push_back({.requests = std::move(two[0]), .notices = std::move(two[1])});
    for (size_t port = 0; port < node->ports().size(); ++port) {
      two = errand.receive(2);
      all.back().devices.push_back({std::move(two[0]), std::move(two[1])});
    }
  }
  return all;
}

}  // namespace

class NodeNetworks::Reporter final : public host::Extension {
 public:
  Reporter(NodeNetworks& networks, host::Node& node, const host::NetworkStack* stack)
      : networks_(networks), node_(node), stack_(stack) {
    node.wake();
  }

  bool poll(Time /*now*/) override {
    for (host::Port* port : node_.ports()) on_link(*port);
    return false;
  }

  void on_link(host::Port& port) override {
    const bool infiniband = port.is_infiniband();
    const size_t ipoib_mtu = infiniband ? node_.services().port(port.index()).ipoib.mtu() : 0;
    hicain_network_port& entry = networks_.table_.port(node_.number(), port.index());
    hicain_network_port latest{
        .link_up = port.link_up(),
        .infiniband = infiniband,
        .active = port.is_active(),
        .running = port.is_active() &&
                   (stack_ != nullptr ? stack_->is_running(port) : !infiniband || ipoib_mtu != 0),
        .mtu = static_cast<uint16_t>(infiniband ? unsigned{HICAIN_IPOIB_MTU} : port.mtu())};
    std::ranges::copy(port.mac(), std::begin(latest.mac));
    if (std::memcmp(&entry, &latest, sizeof entry) == 0) return;
    networks_.table_->ports_down += entry.link_up - latest.link_up;
    entry = latest;
    networks_.mend_connections();
  }

 private:
  NodeNetworks& networks_;
  host::Node& node_;
  const host::NetworkStack* stack_;  // In the isolated tier.
};

NodeNetworks::NodeNetworks(const LabDir& dir, runtime::EventLoop& loop, const std::vector<host::Node*>& nodes)
    : loop_(loop), table_(dir) {
  if (table_.is_plain()) {
    listen_for_cuts(dir);
    for (host::Node* node : nodes) {
      node->sysfs().show_interfaces();
      node->add(std::make_unique<Reporter>(*this, *node, nullptr));
    }
    return;
  }
  std::vector<host::NetworkDescriptors> descriptors = open_in_namespaces(dir, nodes);
  for (size_t i = 0; i < nodes.size(); ++i) {
    host::Node& node = *nodes[i];
    const auto complain = [name = node_name(node.number())](const std::string& text) {
      fabric::log_warning(fmt::format("{}: {}", name, text));
    };
    const auto& stack = node.add(
        std::make_unique<host::NetworkStack>(node, node.services(), std::move(descriptors[i]), complain));
    node.add(std::make_unique<Reporter>(*this, node, &stack));
  }
}

void NodeNetworks::listen_for_cuts(const LabDir& dir) {
  const std::filesystem::path path = dir.path() / HICAIN_CUT_SOCKET;
  std::filesystem::remove(path);
  auto socket = runtime::bind_unix(path, SOCK_DGRAM | SOCK_NONBLOCK);
  if (!socket) throw_errno("cannot listen on " + path.string(), socket.error());
  cuts_ = std::move(*socket);
  cuts_watch_ = loop_.watch(cuts_.get(), EPOLLIN, [this](uint32_t) { take_cut_connections(); });
}

void NodeNetworks::take_cut_connections() {
  hicain_cut_connection path{};
  std::vector<Fd> sockets;
  const ssize_t size =
      runtime::receive_with_fds(cuts_.get(), {reinterpret_cast<uint8_t*>(&path), sizeof path}, sockets);
  const auto is_node = [this](uint32_t node) { return node >= 1 && node <= table_->node_count; };
  if (size != sizeof path || sockets.empty() || !std::ranges::all_of(path.nodes, is_node) ||
      path.port_index >= HICAIN_NETWORK_MAX_PORTS) {
    return;
  }
  const auto entry = cut_connections_.insert(cut_connections_.end(), {path, std::move(sockets[0])});
  // One that TCP gives up on is its program's alone again.
  entry->watch =
      loop_.watch(entry->socket.get(), 0, [this, entry](uint32_t) { cut_connections_.erase(entry); });
  mend_connections();
}

void NodeNetworks::mend_connections() {
  std::erase_if(cut_connections_, [this](const CutConnection& each) {
    const hicain_cut_connection& path = each.path;
    if (hicain_path_is_up(table_.get(), path.nodes[0], path.nodes[1], path.port_index) == 0) return false;
    const int usual_ttl = -1;
    setsockopt(each.socket.get(), IPPROTO_IP, IP_TTL, &usual_ttl, sizeof usual_ttl);
    setsockopt(each.socket.get(), IPPROTO_IP, IP_MINTTL, &path.min_ttl, sizeof path.min_ttl);
    return true;
  });
}

}  // namespace hicain::lab
