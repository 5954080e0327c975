// IPv4 over InfiniBand in datagram mode (RFC 4391), which is how rdma_cm learns the GID of an IP address.
#pragma once

#include "host/services/neighbours.h"
#include "host/services/sa_client.h"

namespace hicain::host::services {

class Ipoib {
 public:
  // The low byte of the signature of its groups.
  static constexpr uint8_t kSignature = 0x1b;

  Ipoib(const LocalPort& local, SaClient& administrator, Neighbours& neighbours);

  // The broadcast group's member record, once the port has joined.
  [[nodiscard]] const std::optional<wire::Record>& broadcast_group() const { return group_; }
  // The largest IP packet, or 0 before the port has joined.
  [[nodiscard]] size_t mtu() const;
  // The MGID of an IP group.
  [[nodiscard]] wire::Gid group_for(const wire::Gid& ip, uint8_t signature) const;

  // Joins afresh, if the port is active.
  void restart();
  void send(Discovery message, const Peer* to);
  // False if too many packets wait. One that cannot be delivered is dropped.
  bool send_ip(std::span<const uint8_t> packet);
  void on_ip(std::function<void(std::span<const uint8_t>)> handler) { ip_handler_ = std::move(handler); }
  bool poll() { return queue_.poll(); }

 private:
  void join();
  void on_joined(int error, const wire::Record& group);
  void on_datagram(const Datagram& datagram);
  void transmit(const Peer* to, uint16_t ethertype, std::span<const uint8_t> payload);

  const LocalPort& local_;
  SaClient& administrator_;
  Neighbours& neighbours_;
  DatagramQueue queue_;
  std::optional<Membership> membership_;
  std::optional<wire::Record> group_;
  Alarm retry_;
  Duration backoff_{};
  size_t unresolved_ = 0;  // packets that wait for ARP
  std::function<void(std::span<const uint8_t>)> ip_handler_;
};

}  // namespace hicain::host::services
