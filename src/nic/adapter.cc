// The adapter's data path: each batch takes frames in, lets queue pairs send, and publishes the results.
#include "nic/adapter.h"

#include <bit>

#include "wire/icrc.h"

namespace hicain::nic {
namespace {

// For each lane and direction. Small enough that the next hop works on one batch while we make another.
constexpr unsigned kBatchPackets = 32;

constexpr uint16_t kPartitionMask = 0x7fff;  // without the membership bit

}  // namespace

bool Adapter::poll(Time now) {
  context_.now = now;
  // Frames come before timers, so that an ACK that waited while we were off the CPU still counts.
  bool worked = receive_from(context_.port.cable());
  worked |= receive_from(context_.port.loop());
  worked |= context_.scheduler.fire_timers(now);
  worked |= context_.scheduler.run(kBatchPackets);
  end_batch();
  return worked;
}

void Adapter::ring_doorbell(wire::Qpn qpn) {
  if (QueuePair* qp = qps_.find(wire::number(qpn))) {
    qp->on_doorbell();
  } else {
    ++context_.counters.bad_descriptors;
  }
}

bool Adapter::receive_from(Cable& cable) {
  const bool looped = &cable == &context_.port.loop();
  bool worked = false;
  for (unsigned lanes = cable.readable_lanes(); lanes != 0; lanes &= lanes - 1) {
    const Lane lane = std::countr_zero(lanes);
    for (unsigned count = 0; count < kBatchPackets; ++count) {
      const Frame frame = cable.peek(lane);
      if (frame.bytes.empty() || !on_frame(frame, looped)) break;
      cable.pop(lane);
      worked = true;
    }
  }
  return worked;
}

bool Adapter::on_frame(Frame frame, bool looped) {
  Counters& counters = context_.counters;
  wire::Packet packet;
  const wire::Parsed parsed = wire::parse_roce(frame.bytes, packet);
  if (packet.ethernet.size == 0) {
    ++counters.rx_drops;
    return true;
  }
  if (parsed == wire::Parsed::kOther) return network_.deliver(packet.ethernet, frame);
  if (!context_.port.owns(packet)) {
    if (!looped && !network_.deliver(packet.ethernet, frame)) return false;
    ++counters.rx_unknown_gid;
    return true;
  }

  if (!looped) {
    ++counters.rx_rdma_packets;
    counters.rx_rdma_bytes += frame.bytes.size();
    if (packet.dgid.is_multicast()) ++counters.rx_rdma_multicast_packets;
  }
  if (parsed == wire::Parsed::kMalformed) {
    ++counters.rx_malformed_packets;
  } else if (frame.crc == Crc::kPresent && !wire::icrc_is_right(packet, frame.bytes)) {
    ++counters.rx_icrc_errors;
  } else if ((packet.transport.pkey & kPartitionMask) != (wire::kDefaultPkey & kPartitionMask)) {
    ++counters.rx_pkey_violations;
  } else {
    on_packet(packet, looped);
  }
  return true;
}

void Adapter::on_packet(const wire::Packet& packet, bool looped) {
  const wire::Transport& header = packet.transport;
  if (!packet.dgid.is_multicast()) {
    QueuePair* qp = qps_.find(wire::number(header.dest_qp));
    if (!qp || !qp->on_packet(packet)) ++context_.counters.rx_unknown_qp;
    return;
  }
  if (header.dest_qp != wire::Qpn::kMulticast) {
    ++context_.counters.rx_unknown_qp;
    return;
  }
  for (const wire::Qpn member : context_.port.members(packet.dgid)) {
    QueuePair& qp = *qps_.find(wire::number(member));
    if (looped && member == header.src_qp && qp.has_flag(HICAIN_QP_BLOCK_MCAST_LOOPBACK)) continue;
    if (!qp.on_packet(packet)) ++context_.counters.rx_unknown_qp;
  }
}

// Data lands before the completions and packets that announce it.
void Adapter::end_batch() {
  while (!context_.lost_completions.empty()) {
    QueuePair* qp = qps_.find(wire::number(context_.lost_completions.back()));
    context_.lost_completions.pop_back();
    if (qp) qp->fail(HICAIN_EVENT_QP_FATAL);
  }
  context_.memory.settle();
  for (CompletionQueue* cq : context_.unpublished) cq->publish();
  context_.unpublished.clear();
  context_.port.flush();
}

}  // namespace hicain::nic
