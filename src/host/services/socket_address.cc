#include "host/services/socket_address.h"

#include <cstring>

namespace hicain::host::services {

using wire::Gid;
using wire::swap_be;

namespace {

// AF_IB's, which no system header has. All but the family and the scope is big-endian.
struct InfinibandAddress {
  sa_family_t family;
  uint16_t pkey;
  uint32_t flow;
  Gid gid;
  uint64_t service;
  uint64_t service_mask;
  uint64_t scope;
};
static_assert(sizeof(InfinibandAddress) == 48);

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
uint16_t store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
  return sizeof value;
}

constexpr auto kIpv4Loopback = std::to_array<uint8_t>({127, 0, 0, 1});

}  // namespace

std::optional<SocketAddress> SocketAddress::parse(const void* storage, size_t size) {
  const auto family = load<sa_family_t>(storage);
  if (family == AF_INET && size == sizeof(sockaddr_in)) {
    const auto raw = load<sockaddr_in>(storage);
    return SocketAddress{.family = family,
                         .host = Gid::from_ipv4(reinterpret_cast<const uint8_t*>(&raw.sin_addr)),
                         .service = swap_be(raw.sin_port)};
  }
  if (family == AF_INET6 && size == sizeof(sockaddr_in6)) {
    const auto raw = load<sockaddr_in6>(storage);
    return SocketAddress{.family = family,
                         .host = load<Gid>(&raw.sin6_addr),
                         .service = swap_be(raw.sin6_port),
                         .flow = swap_be(raw.sin6_flowinfo),
                         .scope = raw.sin6_scope_id};
  }
  if (family != AF_IB || size != sizeof(InfinibandAddress)) return std::nullopt;
  const auto raw = load<InfinibandAddress>(storage);
  return SocketAddress{
      family,    raw.gid,          swap_be(raw.service), swap_be(raw.service_mask), swap_be(raw.flow),
      raw.scope, swap_be(raw.pkey)};
}

uint16_t SocketAddress::emit(void* storage) const {
  switch (family) {
    case AF_INET:
      return store(storage, sockaddr_in{.sin_family = family,
                                        .sin_port = swap_be(port()),
                                        .sin_addr = load<in_addr>(&host.bytes[Gid::kIpv4Offset])});
    case AF_INET6:
      return store(storage, sockaddr_in6{family, swap_be(port()), swap_be(flow), load<in6_addr>(&host),
                                         static_cast<uint32_t>(scope)});
    case AF_IB:
      return store(storage, InfinibandAddress{family, swap_be(pkey), swap_be(flow), host, swap_be(service),
                                              swap_be(service_mask), scope});
    default: return 0;
  }
}

bool SocketAddress::is_zero() const {
  return family == AF_INET ? host.bytes[Gid::kIpv4Offset] == 0 : host == Gid();
}

bool SocketAddress::is_loopback() const {
  return family == AF_INET ? host.bytes[Gid::kIpv4Offset] == kIpv4Loopback[0] : host == Gid::from(0, 1);
}

bool SocketAddress::is_link_local() const {
  return family == AF_INET6 && host.prefix() >> 54 == wire::kDefaultGidPrefix >> 54;
}

void SocketAddress::make_loopback() {
  host = family == AF_INET ? Gid::from_ipv4(kIpv4Loopback.data()) : Gid::from(0, 1);
}

}  // namespace hicain::host::services
