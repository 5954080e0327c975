// What the identifiers of one node share: their numbers, the port spaces, and the choice of a port.
#pragma once

#include <map>
#include <set>

#include "host/services/cm_id.h"

namespace hicain::host::services {

// A port, and on it the IP address to speak from.
struct Origin {
  PortServices* port = nullptr;
  const IpAddress* address = nullptr;
};

class RdmaCm {
 public:
  static constexpr size_t kMaxIds = size_t{1} << 17;
  using Ports = std::vector<std::unique_ptr<PortServices>>;

  RdmaCm(const Ports& ports, std::minstd_rand& random) : ports_(ports), random_(random) {}

  // Null if there are too many.
  CmId* create(EventChannel& channel, uint16_t port_space, uint8_t qp_type);
  [[nodiscard]] CmId* find(uint32_t number) const;
  void destroy(const CmId& id) { ids_.erase(id.number()); }
  // Identifiers and groups draw on the same numbers.
  uint32_t next_number();
  std::minstd_rand& random() { return random_; }

  // False if nobody listens for it.
  bool on_request(PortServices& port, Connection& connection, const wire::Mad& request) const;
  void remove_from(const PortServices& port);
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [number, id] : ids_) visit(*id);
  }

  [[nodiscard]] Origin find_address(const SocketAddress& address) const;
  [[nodiscard]] Origin find_gid(const wire::Gid& gid) const;
  [[nodiscard]] Origin route_to(const SocketAddress& destination) const;

  // A service ID is a port space and a port.
  [[nodiscard]] std::span<CmId* const> owners_of(uint64_t service) const;
  void claim(uint64_t service, CmId& id) { owners_[service].push_back(&id); }
  void release(uint64_t service, const CmId& id);

  [[nodiscard]] std::set<uint16_t> listening_ports() const;
  void on_new_listener();
  bool take_listeners_changed() { return std::exchange(listeners_changed_, false); }

 private:
  const Ports& ports_;
  std::minstd_rand& random_;
  uint32_t last_number_ = 0;
  bool listeners_changed_ = false;
  std::map<uint64_t, std::vector<CmId*>> owners_;
  std::map<uint32_t, std::unique_ptr<CmId>> ids_;
};

}  // namespace hicain::host::services
