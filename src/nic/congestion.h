// A connection's part in DCQCN: it answers ECN marks with CNPs, and paces itself by the CNPs that it gets.
#pragma once

#include "nic/rate_control.h"
#include "wire/packet.h"

namespace hicain::nic {

class QueuePair;

class Congestion {
 public:
  void on_packet(QueuePair& qp, const wire::Packet& packet, Time now) {
    if (packet.met_congestion() || cnp_owed_) note_mark(qp, packet, now);
  }
  void send_cnp(QueuePair& qp, Time now);

  void on_cnp(QueuePair& qp, Time now);
  [[nodiscard]] bool limited() const { return control_.limited(); }
  // The earliest start of its next packet.
  [[nodiscard]] Time not_before(const QueuePair& qp, Time now) const;
  void on_sent(const QueuePair& qp, size_t wire_bytes, Time start);

 private:
  void note_mark(QueuePair& qp, const wire::Packet& packet, Time now);

  // A mark that comes too soon after a CNP is answered with the first packet after the interval.
  bool cnp_owed_ = false;
  Time next_cnp_at_;
  Time next_start_;
  RateControl control_;
};

}  // namespace hicain::nic
