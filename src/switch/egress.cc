// When a frame leaves a port, waits, or is given up.
#include "switch/egress.h"

#include <algorithm>

#include "base/lanes.h"

namespace hicain::switching {

bool Egress::offer(Cable& cable, Lane lane, const Frame& frame, Pass& pass) {
  LaneState& state = lanes_[lane];
  // Credit that comes after a refusal is kept for the next pass, when the longest waiter goes first.
  if (state.full_in_pass != pass.number && send_frame(cable, lane, frame)) {
    state.full_since = kNever;
    ++counters_.tx_packets;
    counters_.tx_bytes += frame.bytes.size();
    return true;
  }
  state.full_in_pass = pass.number;
  if (state.full_since == kNever) {
    state.full_since = pass.now;
    ++counters_.tx_waits;
  }
  if (cable.peer_stalled() || pass.now - state.full_since >= kStallTime) {
    ++counters_.dropped(Drop::kReceiverStalled);
    return true;
  }
  pass.deadline = std::min(pass.deadline, cable.up() ? state.full_since + kStallTime : pass.now);
  return false;
}

void Egress::add_to_backlog(Lane lane, PortId ingress, SharedBytes bytes, Crc crc) {
  if (backlog_load_ + cost_of(bytes->size()) > kBacklogLimit) {
    ++counters_.dropped(Drop::kFloodBacklogFull);
    return;
  }
  backlog_load_ += cost_of(bytes->size());
  LaneState& state = lanes_[lane];
  if (ingress >= state.backlog_from.size()) state.backlog_from.resize(size_t{ingress} + 1);
  ++state.backlog_from[ingress];
  state.backlog.push_back({.bytes = std::move(bytes), .crc = crc, .ingress = ingress});
}

Frame Egress::peek_backlog(Lane lane) const {
  if (!has_backlog(lane)) return {};
  const Waiting& oldest = lanes_[lane].backlog.front();
  return {.bytes = *oldest.bytes, .crc = oldest.crc};
}

void Egress::pop_backlog(Lane lane) {
  LaneState& state = lanes_[lane];
  backlog_load_ -= cost_of(state.backlog.front().bytes->size());
  --state.backlog_from[state.backlog.front().ingress];
  state.backlog.pop_front();
}

void Egress::reset() {
  for (LaneState& state : lanes_) {
    counters_.dropped(Drop::kLinkDown) += state.backlog.size();
    state = {};
  }
  backlog_load_ = 0;
}

}  // namespace hicain::switching
