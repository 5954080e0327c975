// Notes what a batch has done, and tells the peer at its end.
#include "link/local_cable.h"

#include "base/lanes.h"
#include "base/queue_cable.h"

namespace hicain::link {

void LocalCable::join(LocalCable& peer, size_t lane_bytes) {
  cut();
  peer.cut();
  auto [ours, theirs] = make_queue_cable(lane_bytes);
  insert(std::move(ours));
  peer.insert(std::move(theirs));
  peer_ = &peer;
  peer.peer_ = this;
}

void LocalCable::cut() {
  if (peer_ == nullptr) return;
  for (LocalCable* end : {peer_, this}) {
    end->cable_.reset();
    end->peer_ = nullptr;
  }
}

std::span<uint8_t> LocalCable::reserve(Lane lane, size_t size) {
  const std::span<uint8_t> room = Receptacle::reserve(lane, size);
  if (room.empty()) refused_ |= lane_bit(lane);
  return room;
}

void LocalCable::commit(Crc crc, Time due) {
  committed_ = true;
  Receptacle::commit(crc, due);
}

unsigned LocalCable::readable_lanes() {
  const unsigned lanes = may_have_frames_ ? Receptacle::readable_lanes() : 0;
  may_have_frames_ = lanes != 0;
  return lanes;
}

void LocalCable::pop(Lane lane) {
  popped_ |= lane_bit(lane);
  Receptacle::pop(lane);
}

void LocalCable::flush() {
  const bool committed = std::exchange(committed_, false);
  const unsigned popped = std::exchange(popped_, 0);
  if (peer_ == nullptr) return;
  Receptacle::flush();
  peer_->may_have_frames_ |= committed;
  if (committed || (popped & peer_->refused_) != 0) peer_->on_news_();
  peer_->refused_ &= ~popped;
}

void LocalCable::announce_stall(bool stalled) {
  Receptacle::announce_stall(stalled);
  if (peer_ != nullptr) peer_->on_news_();
}

}  // namespace hicain::link
