#include "nic/congestion.h"

#include "nic/queue_pair.h"

namespace hicain::nic {
namespace {

bool is_enabled(const QueuePair& qp, hicain_dcqcn_parameter side) {
  return (qp.port().dcqcn()[side] >> qp.port().priority_of(qp.attr().path) & 1) != 0;
}

}  // namespace

void Congestion::note_mark(QueuePair& qp, const wire::Packet& packet, Time now) {
  cnp_owed_ |= packet.met_congestion() && is_enabled(qp, HICAIN_DCQCN_np_enable);
  if (cnp_owed_ && now >= next_cnp_at_) qp.wake_urgent();
}

void Congestion::send_cnp(QueuePair& qp, Time now) {
  if (!cnp_owed_ || now < next_cnp_at_) return;
  Port& port = qp.port();
  const DcqcnValues& values = port.dcqcn();
  hicain_address address = qp.attr().path;
  address.traffic_class = values[HICAIN_DCQCN_cnp_dscp] << 2 | wire::kEct0;
  address.sl = values[HICAIN_DCQCN_cnp_802p_prio];
  const auto path = port.resolve(address, qp.flow());
  wire::Transport header{.opcode = wire::kCnpOpcode, .dest_qp = wire::Qpn{qp.attr().dest_qpn}};
  const auto zeros = [](std::span<uint8_t> payload) {
    std::ranges::fill(payload, 0);
    return true;
  };
  if (!path || port.send(*path, path->outlet, header, wire::kCnpPayloadSize, zeros) != Sent::kYes) return;
  ++port.counters().np_cnp_sent;
  cnp_owed_ = false;
  next_cnp_at_ = now + std::chrono::microseconds(values[HICAIN_DCQCN_min_time_between_cnps]);
}

void Congestion::on_cnp(QueuePair& qp, Time now) {
  if (!is_enabled(qp, HICAIN_DCQCN_rp_enable)) {
    ++qp.counters().rp_cnp_ignored;
    return;
  }
  ++qp.counters().rp_cnp_handled;
  Shaper& shaper = qp.port().shaper();
  shaper.activate(now);
  // The cut takes effect after what is committed already, and its timers run from there.
  control_.on_cnp(shaper.dcqcn(), shaper.full_rate(), std::max(now, shaper.transmitter().free_at()));
}

// A slowed flow does not make up for lost time, which would be the very burst that it was told to avoid.
Time Congestion::not_before(const QueuePair& qp, Time now) const {
  return control_.slowed(qp.port().shaper().full_rate()) ? std::max(next_start_, now) : Time{};
}

void Congestion::on_sent(const QueuePair& qp, size_t wire_bytes, Time start) {
  const Shaper& shaper = qp.port().shaper();
  next_start_ = start + control_.on_sent(shaper.dcqcn(), shaper.full_rate(), wire_bytes, start);
}

}  // namespace hicain::nic
