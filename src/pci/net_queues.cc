#include "pci/net_queues.h"

#include <algorithm>
#include <utility>

#include "wire/icrc.h"

namespace hicain::pci {
namespace {

// A slow guest loses nothing, yet one that has stopped refilling must not hold up RDMA on the same lane.
constexpr Duration kBufferPatience = std::chrono::milliseconds(100);

}  // namespace

void NetQueues::start(Ring tx, Ring rx) {
  stop();
  tx_ = std::move(tx);
  rx_ = std::move(rx);
  tx_due_ = true;
}

void NetQueues::stop() {
  tx_.reset();
  rx_.reset();
  tx_moved_ = rx_moved_ = false;
  starved_until_ = kNever;
}

void NetQueues::set_filter(const wire::Mac& mac, bool promiscuous) {
  mac_ = mac;
  promiscuous_ = promiscuous;
}

nic::Transmitted NetQueues::transmit(nic::Port& port) {
  if (!tx_) return nic::Transmitted::kNothing;
  auto available = tx_->available();
  if (available.value_or(0) == 0 && tx_->want_doorbell(true)) available = tx_->available();
  if (available.value_or(0) == 0) {
    if (!available) ++counters_.bad_descriptors;
    tx_due_ = false;
    return nic::Transmitted::kNothing;
  }
  if (!transmit_frame(port, *available)) {
    tx_->want_doorbell(false);
    return nic::Transmitted::kNoRoom;
  }
  tx_moved_ = true;
  return nic::Transmitted::kFrame;
}

bool NetQueues::transmit_frame(nic::Port& port, uint32_t available) {
  Fragments fragments;
  uint32_t count = 0;
  size_t size = 0;
  bool whole = false;
  while (!whole && count < std::min<size_t>(available, fragments.size())) {
    hicain_net_entry& fragment = fragments[count];
    if (!tx_->read(tx_->position() + count++, nic::bytes_of(fragment))) break;
    size += fragment.length;
    whole = (fragment.flags & HICAIN_NET_MORE) == 0;
  }
  if (!whole || size < wire::kEthernetHeaderSize || size > kMaxFrameSize) {
    ++counters_.bad_descriptors;
    ++counters_.tx_drops;
  } else if (!send(port, std::span(fragments).first(count), size)) {
    return false;
  }
  tx_->advance(count);
  return true;
}

bool NetQueues::send(nic::Port& port, std::span<const hicain_net_entry> fragments, size_t size) {
  std::array<uint8_t, wire::kTrafficClassSpan> start{};
  if (carrier_ && gather(fragments, std::span(start).first(std::min(size, start.size())))) {
    const auto frame = port.reserve_frame(start, std::max(size, wire::kMinFrameSize));
    if (frame.empty()) return false;
    if (gather(fragments, frame.first(size))) {
      std::ranges::fill(frame.subspan(size), 0);
      port.commit_frame();
      ++counters_.tx_packets;
      counters_.tx_bytes += frame.size();
      return true;
    }
  }
  if (carrier_) ++counters_.bad_descriptors;
  ++counters_.tx_drops;
  return true;
}

bool NetQueues::gather(std::span<const hicain_net_entry> fragments, std::span<uint8_t> to) const {
  for (const hicain_net_entry& fragment : fragments) {
    const auto part = to.first(std::min<size_t>(to.size(), fragment.length));
    if (!part.empty() && !memory_.read(fragment.addr, part)) return false;
    to = to.subspan(part.size());
  }
  return true;
}

bool NetQueues::deliver(const wire::EthernetHeader& header, Frame frame) {
  if (!rx_ || !(promiscuous_ || header.dst == mac_ || wire::is_multicast(header.dst))) {
    ++counters_.rx_filtered;
    return true;
  }
  if (frame.crc == Crc::kDeferred) {
    const auto sealed = std::span(scratch_).first(frame.bytes.size());
    std::ranges::copy(frame.bytes, sealed.begin());
    wire::seal(sealed);
    frame.bytes = sealed;
  }

  Stored stored = store(frame.bytes);
  if (rx_->want_doorbell(stored == Stored::kNoBuffer) && stored == Stored::kNoBuffer)
    stored = store(frame.bytes);
  if (stored == Stored::kYes) {
    ++counters_.rx_packets;
    counters_.rx_bytes += frame.bytes.size();
    starved_until_ = kNever;
    return rx_moved_ = true;
  }
  if (stored == Stored::kBadBuffer) {
    ++counters_.bad_descriptors;
  } else {
    starved_until_ = std::min(starved_until_, now_ + kBufferPatience);
    if (now_ < starved_until_) return false;
  }
  ++counters_.rx_drops;
  return true;
}

NetQueues::Stored NetQueues::store(std::span<const uint8_t> frame) {
  // Nothing is written until the whole frame has found room.
  Fragments fragments;
  uint32_t count = 0;
  for (size_t left = frame.size(); left > 0; ++count) {
    const auto available = rx_->available(count + 1);
    if (!available || count == fragments.size()) return Stored::kBadBuffer;
    if (*available <= count) return Stored::kNoBuffer;
    hicain_net_entry& fragment = fragments[count];
    if (!rx_->read(rx_->position() + count, nic::bytes_of(fragment))) return Stored::kBadBuffer;
    fragment.length = std::min<size_t>(fragment.length, left);
    left -= fragment.length;
    fragment.flags = left == 0 ? 0 : HICAIN_NET_MORE;
  }
  for (uint32_t i = 0; i < count; ++i) {
    const hicain_net_entry& fragment = fragments[i];
    if (!memory_.write(fragment.addr, frame.first(fragment.length)) ||
        !rx_->write(rx_->position() + i, nic::bytes_of(fragment))) {
      return Stored::kBadBuffer;
    }
    frame = frame.subspan(fragment.length);
  }
  rx_->advance(count);
  return Stored::kYes;
}

bool NetQueues::publish() {
  const auto publish_ring = [](std::optional<Ring>& ring, bool& moved) {
    if (!std::exchange(moved, false) || !ring) return false;
    ring->publish();
    return ring->take_notification(false);
  };
  const bool tx_wanted = publish_ring(tx_, tx_moved_);
  return publish_ring(rx_, rx_moved_) || tx_wanted;
}

}  // namespace hicain::pci
