#include "host/services/rdma_cm.h"

namespace hicain::host::services {

using namespace wire;

namespace {

bool is_in_scope(const SocketAddress& address, const IpAddress& own) {
  return !address.is_link_local() || address.scope == 0 || address.scope == own.interface;
}

// How well one of our addresses suits a destination, or 0 if it does not lead there.
unsigned fitness(const IpAddress& own, const SocketAddress& destination) {
  constexpr unsigned kSameAddress = 256;
  if (own.ip.is_ipv4() != destination.host.is_ipv4() || !is_in_scope(destination, own)) return 0;
  if (destination.is_any() || destination.host.is_multicast()) return 1;
  if (own.ip == destination.host) return kSameAddress;
  return own.covers(destination.host) ? 1 + own.prefix_length : 0;
}

}  // namespace

uint32_t RdmaCm::next_number() {
  do last_number_ = last_number_ % INT32_MAX + 1;
  while (ids_.contains(last_number_));
  return last_number_;
}

CmId* RdmaCm::create(EventChannel& channel, uint16_t port_space, uint8_t qp_type) {
  if (ids_.size() == kMaxIds) return nullptr;
  const uint32_t number = next_number();
  return (ids_[number] = std::make_unique<CmId>(*this, channel, number, port_space, qp_type)).get();
}

CmId* RdmaCm::find(uint32_t number) const {
  const auto found = ids_.find(number);
  return found == ids_.end() ? nullptr : found->second.get();
}

bool RdmaCm::on_request(PortServices& port, Connection& connection, const Mad& request) const {
  for (CmId* id : owners_of(connection.service())) {
    if (!id->listens_to(port, request)) continue;
    id->on_request(port, connection, request);
    return true;
  }
  return false;
}

void RdmaCm::on_new_listener() {
  listeners_changed_ = true;
  for (const auto& port : ports_) port->connections.on_new_listener();
}

void RdmaCm::remove_from(const PortServices& port) {
  for_each([&](CmId& id) {
    if (id.port() == &port) id.remove();
  });
}

Origin RdmaCm::find_address(const SocketAddress& address) const {
  for (const auto& port : ports_) {
    for (const IpAddress& own : port->local.addresses) {
      if (own.ip == address.host && is_in_scope(address, own)) return {port.get(), &own};
    }
  }
  return {};
}

Origin RdmaCm::find_gid(const Gid& gid) const {
  for (const auto& port : ports_) {
    if (port->local.is_infiniband() && port->local.gid_index(gid)) return {port.get()};
  }
  return {};
}

Origin RdmaCm::route_to(const SocketAddress& destination) const {
  if (destination.family == AF_IB) {
    if (const Origin own = find_gid(destination.host); own.port) return own;
    for (const auto& port : ports_) {
      const LocalPort& local = port->local;
      const bool leads_there =
          destination.is_any() ||
          (local.settings().gid_prefix == destination.host.prefix() && local.pkey_index(destination.pkey));
      if (local.is_infiniband() && local.settings().sends_data() && leads_there) return {port.get()};
    }
    return {};
  }
  Origin best;
  unsigned best_fitness = 0;
  for (const auto& port : ports_) {
    for (const IpAddress& own : port->local.addresses) {
      if (fitness(own, destination) <= best_fitness) continue;
      best = {port.get(), &own};
      best_fitness = fitness(own, destination);
    }
  }
  return best;
}

std::span<CmId* const> RdmaCm::owners_of(uint64_t service) const {
  const auto found = owners_.find(service);
  return found == owners_.end() ? std::span<CmId* const>() : found->second;
}

void RdmaCm::release(uint64_t service, const CmId& id) {
  listeners_changed_ |= id.is_listening();
  std::erase(owners_[service], &id);
  if (owners_[service].empty()) owners_.erase(service);
}

std::set<uint16_t> RdmaCm::listening_ports() const {
  std::set<uint16_t> ports;
  for_each([&](const CmId& id) {
    if (id.is_listening()) ports.insert(id.source().port());
  });
  return ports;
}

}  // namespace hicain::host::services
