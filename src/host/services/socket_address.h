// An address of rdma_cm, in any of its three families.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <span>

#include "wire/ids.h"

namespace hicain::host::services {

struct SocketAddress {
  // Nothing if the family is unknown, or the size is not the family's.
  static std::optional<SocketAddress> parse(const void* storage, size_t size);
  // Returns the size. `storage` must hold a sockaddr_storage.
  uint16_t emit(void* storage) const;

  [[nodiscard]] bool is_zero() const;
  [[nodiscard]] bool is_loopback() const;
  // Neither names a port of ours.
  [[nodiscard]] bool is_any() const { return is_zero() || is_loopback(); }
  [[nodiscard]] bool is_link_local() const;
  [[nodiscard]] uint16_t port() const { return service & service_mask; }
  void make_loopback();

  sa_family_t family = AF_UNSPEC;
  wire::Gid host;        // IPv4 is mapped into IPv6
  uint64_t service = 0;  // of IP, only the port
  uint64_t service_mask = UINT64_MAX;
  uint32_t flow = 0;
  uint64_t scope = 0;
  uint16_t pkey = 0;
};

}  // namespace hicain::host::services
