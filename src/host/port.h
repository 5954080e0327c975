// A port of a host node, as its operating system would see it: the link, the interface and its addresses.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/link_terms.h"
#include "nic/counters.h"
#include "nic/rings.h"
#include "wire/ids.h"

namespace hicain::host {

class Device;

// An address of the port's interface, or of a VLAN on it.
struct Address {
  wire::Gid ip;                // IPv4 is mapped.
  unsigned prefix_length = 0;  // Of 32 bits for IPv4.
  std::optional<uint16_t> vlan;
  std::string interface;
  unsigned interface_index = 0;

  bool operator==(const Address&) const = default;
};

struct PortSettings {
  Cable* cable = nullptr;
  wire::Mac mac{};
};

class Port final : public nic::NetworkClient {
 public:
  static constexpr size_t kEthernetGids = 32;

  // `number` counts from 1 in its adapter, and `index` from 0 through all the node's.
  Port(Device& device, unsigned number, unsigned index, const PortSettings& settings);

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] nic::Port& rdma() const;
  [[nodiscard]] unsigned number() const { return number_; }
  [[nodiscard]] unsigned index() const { return index_; }
  [[nodiscard]] Cable& cable() const { return cable_; }
  [[nodiscard]] wire::Mac mac() const override { return mac_; }
  nic::Counters& counters() { return counters_; }

  void set_link(bool up, bool infiniband, const LinkTerms& terms, Time now);
  [[nodiscard]] bool link_up() const { return up_; }
  [[nodiscard]] bool is_infiniband() const { return infiniband_; }
  [[nodiscard]] BitRate rate() const { return rate_; }
  [[nodiscard]] bool is_active() const;

  // ethN or ibN, whichever the link layer calls for.
  [[nodiscard]] std::string interface() const;
  [[nodiscard]] unsigned interface_index() const;
  // Of the Ethernet interface. 0 takes it down.
  void set_mtu(unsigned mtu);
  [[nodiscard]] unsigned mtu() const { return mtu_; }
  [[nodiscard]] uint8_t roce_mtu_code() const;

  // Until the first call, the port has its node's usual address.
  void set_addresses(std::vector<Address> addresses);
  [[nodiscard]] const std::vector<Address>& addresses() const { return addresses_; }
  // On Ethernet. An address keeps its place for as long as it lasts, and entry 0 comes from the MAC.
  [[nodiscard]] const std::vector<std::optional<Address>>& gids() const { return gids_; }

  // An Ethernet frame that is not RDMA. False if too many are waiting; the node is polled as they leave.
  bool send_frame(std::span<const uint8_t> frame);
  nic::Transmitted transmit(nic::Port& port) override;
  bool deliver(const wire::EthernetHeader& header, Frame frame) override;

  // For the device, once its adapter exists.
  void start();

 private:
  void adopt(std::vector<Address> addresses);
  void update_gids();
  void set_gid(size_t index, const std::optional<Address>& address);
  void follow_state();

  Device& device_;
  unsigned number_;
  unsigned index_;
  Cable& cable_;
  wire::Mac mac_;
  nic::Counters counters_;

  bool up_ = false;
  bool infiniband_ = false;
  bool reported_active_ = false;  // on Ethernet
  BitRate rate_ = 0;
  unsigned mtu_ = 9000;
  bool has_usual_address_ = true;
  std::vector<Address> addresses_;
  std::vector<std::optional<Address>> gids_;
  std::deque<std::vector<uint8_t>> outbox_;
};

}  // namespace hicain::host
