// The Ethernet queues of a port: the guest's network stack sends and receives through these.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/cable.h"
#include "base/time.h"
#include "nic/port.h"
#include "pci/ring.h"

namespace hicain::pci {

inline constexpr RingRule kNetRule{sizeof(hicain_net_entry), sizeof(hicain_net_entry), HICAIN_MAX_WR};

class NetQueues final : public nic::NetworkClient {
 public:
  NetQueues(nic::Memory& memory, nic::Counters& counters)
      : memory_(memory), counters_(counters), scratch_(kMaxFrameSize) {}

  void start(Ring tx, Ring rx);
  void stop();
  void set_filter(const wire::Mac& mac, bool promiscuous);
  // Without it, frames to send are dropped.
  void set_carrier(bool carrier) { carrier_ = carrier; }
  void ring_doorbell() { tx_due_ = true; }

  // A batch is begin(), any number of transmit() and deliver(), and publish(). The first returns whether
  // there may be frames to send, and the last whether the guest wants an interrupt.
  bool begin(Time now) {
    now_ = now;
    return tx_ && tx_due_;
  }
  nic::Transmitted transmit(nic::Port& port) override;
  [[nodiscard]] wire::Mac mac() const override { return mac_; }
  bool deliver(const wire::EthernetHeader& header, Frame frame) override;
  bool publish();
  [[nodiscard]] Time next_deadline() const { return starved_until_ > now_ ? starved_until_ : kNever; }

 private:
  using Fragments = std::array<hicain_net_entry, HICAIN_NET_MAX_FRAGMENTS>;

  // False if the cable has no room. Otherwise the frame is sent or dropped.
  bool transmit_frame(nic::Port& port, uint32_t available);
  bool send(nic::Port& port, std::span<const hicain_net_entry> fragments, size_t size);
  [[nodiscard]] bool gather(std::span<const hicain_net_entry> fragments, std::span<uint8_t> to) const;
  enum class Stored : uint8_t { kYes, kNoBuffer, kBadBuffer };
  Stored store(std::span<const uint8_t> frame);

  nic::Memory& memory_;
  nic::Counters& counters_;
  std::optional<Ring> tx_;
  std::optional<Ring> rx_;
  wire::Mac mac_{};
  bool promiscuous_ = false;
  bool carrier_ = false;
  bool tx_due_ = false;
  bool tx_moved_ = false;
  bool rx_moved_ = false;
  Time now_;
  Time starved_until_ = kNever;  // when frames stop waiting for the guest's buffers
  std::vector<uint8_t> scratch_;
};

}  // namespace hicain::pci
