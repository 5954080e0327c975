// A port's QP0 and QP1, shared among agents: a request goes to the agent that registered for it, and a
// response to the one whose number is the upper half of its transaction ID.
#pragma once

#include <map>

#include "host/services/datagram_queue.h"
#include "subnet/agent.h"

namespace hicain::host::services {

class MadAgent;

// Copies as much as fits, and pads with zeros.
wire::Mad to_mad(std::span<const uint8_t> bytes);
inline Bytes to_bytes(const wire::Mad& message) {
  return {message.bytes.begin(), message.bytes.end()};
}
// A TrapRepress counts, though it lacks the bit.
inline bool answers_another(const wire::Mad& message) {
  return message.is_response() || message.method() == wire::Method::kTrapRepress;
}

class MadPort {
 public:
  explicit MadPort(const LocalPort& local);

  [[nodiscard]] const LocalPort& local() const { return local_; }
  // False if the MAD's directed route is impossible.
  bool send(const Peer& peer, wire::Mad message);
  bool poll();

 private:
  friend class MadAgent;

  struct Local {
    Peer sender;
    wire::Mad message;
  };

  void on_datagram(const Datagram& datagram, wire::Qpn qpn);
  subnet::Verdict offer_to_adapter(const Peer& sender, wire::Mad& message) const;
  bool deliver(const Peer& sender, const wire::Mad& message);

  const LocalPort& local_;
  DatagramQueue smi_;
  DatagramQueue gsi_;
  std::vector<Local> local_smps_;  // with a directed route that ends where it began
  std::map<uint32_t, MadAgent*> agents_;
  uint32_t last_agent_ = 0;
};

}  // namespace hicain::host::services
