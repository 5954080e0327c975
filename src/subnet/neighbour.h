// Whatever is at the far end of one switch port, which the built-in manager asks and configures by one-hop
// SMPs.
#pragma once

#include "subnet/topology.h"

namespace hicain::subnet {

class Neighbour {
 public:
  // A request is repeated until it is answered. The wait doubles each time, up to half a minute.
  static constexpr Duration kFirstTimeout = std::chrono::milliseconds(250);
  static constexpr unsigned kDoublings = 7;

  // In the order in which they are taken.
  enum class Step : uint8_t {
    kNodeInfo,
    kDescription,
    kPortInfo,
    kKnown,  // Waits for configure(). A switch gets no further.
    kPartitions,
    kSlToVl,
    kAddress,
    kActivate,
    kDone,
    kRefused,
  };

  explicit Neighbour(SwitchPort at) : port_{.at = at} {}

  [[nodiscard]] const EndPort& port() const { return port_; }
  [[nodiscard]] Step step() const { return step_; }
  [[nodiscard]] bool is_switch() const;
  [[nodiscard]] bool is_asking() const { return step_ != Step::kKnown && step_ < Step::kDone; }
  // It has been asked and has not yet had to be asked twice.
  [[nodiscard]] bool is_prompt() const { return is_asking() && attempts_ <= 1; }

  void configure(wire::Lid lid, uint8_t lmc, const wire::Attribute& pkeys);
  // Reads the description and PortInfo again.
  void refresh();

  // The SMP to send now, if one is due. `transactions` numbers them.
  std::optional<wire::Mad> take_request(Time now, uint32_t& transactions);
  // False unless it is the one awaited.
  bool on_response(const wire::Mad& response);
  [[nodiscard]] Time deadline() const { return is_asking() ? due_ : kNever; }

 private:
  [[nodiscard]] wire::Mad request() const;
  [[nodiscard]] Step next_step() const;
  void go_to(Step step);

  EndPort port_;
  Step step_ = Step::kNodeInfo;
  bool configured_ = false;
  bool stale_ = false;
  uint32_t transaction_ = 0;
  unsigned attempts_ = 0;
  Time due_;
};

// A PortInfo to send back, with the addresses that the manager gives an end port.
wire::Attribute addressed(wire::Attribute info, wire::Lid lid, uint8_t lmc);
// Likewise with the settings of a link. A state of zero asks for no change.
wire::Attribute with_link_defaults(wire::Attribute info, wire::PortState state);

}  // namespace hicain::subnet
