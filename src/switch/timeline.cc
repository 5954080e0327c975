// Frames that take time: the ports' settings, and playing arrivals and departures in their order.
//
// The switch may be run late. It then plays what it missed at the times when that should have happened, so
// queues, marks and pauses depend on the model and not on the machine.
#include <utility>

#include "base/lanes.h"
#include "switch/switch.h"

namespace hicain::switching {
namespace {

constexpr Duration kBufferTime = std::chrono::microseconds(2400);
constexpr size_t kLeastDefaultBuffer = 2'000'000;
constexpr size_t kMostDefaultBuffer = 32'000'000;
// Bounds one pass, however fast the senders refill their cables.
constexpr size_t kEventsPerPort = 512;

}  // namespace

void Switch::configure(PortId id, const PortSettings& settings) {
  Port& port = ports_[id];
  port.settings = settings;
  port.outlet.transmitter.configure(settings.line, port.mode == Mode::kInfiniBand, settings.qos.ets);
  const auto lossy = static_cast<Priorities>(~settings.qos.pfc);
  port.outlet.transmitter.resume(lossy);
  resume_peer(id, port.inlet.pausing & lossy, pass_.now);
  schedule_departure(id);
  if (port.cable != nullptr) port.cable->announce_obeyed_pauses(settings.qos.pfc);
  port.inlet.lanes = 0;
  review_timing_ = true;
  set_buffer(buffer_settings_);
}

void Switch::set_buffer(const BufferSettings& settings) {
  buffer_settings_ = settings;
  BitRate fastest = 0;
  for (const Port& port : ports_) fastest = std::max(fastest, port.settings.line.rate);
  buffer_.resize(settings.size.value_or(
                     std::clamp(bytes_in(kBufferTime, fastest), kLeastDefaultBuffer, kMostDefaultBuffer)),
                 settings.alpha);
}

// The cable's round trip, as long again for the sender to react, and a frame under way at each of four
// points.
size_t Switch::headroom(PortId id) const {
  const PortSettings& settings = ports_[id].settings;
  return settings.headroom.value_or(bytes_in(4 * settings.line.delay, settings.line.rate) +
                                    4 * kMaxFrameSize);
}

// A port that takes no time has queues only while its peer has paused it, or they have yet to drain.
void Switch::review_timing() {
  review_timing_ = false;
  bool timed = false;
  for (Port& port : ports_) {
    const bool takes_time = port.settings.line.takes_time();
    const bool holds_back = port.outlet.queued != 0 || port.outlet.transmitter.paused(pass_.now) != 0;
    const bool lingers = holds_back || port.inlet.renew_at != kNever;
    port.has_queues = !plain_wire_ && (takes_time || holds_back);
    timed |= takes_time || lingers;
    review_timing_ |= lingers && !takes_time;
  }
  if (std::exchange(timed_, timed) == timed) return;
  std::erase_if(sources_, [](const Source& source) { return !source.is_backlog; });
  for (PortId id = 0; id < ports_.size(); ++id) {
    ports_[id].ingress_lanes = ports_[id].inlet.lanes = 0;
    agenda_.set(arrival_slot(id), kNever);
  }
}

void Switch::play_events() {
  for (size_t left = kEventsPerPort * plugged_.size(); left > 0 && agenda_.first_time() <= pass_.now;
       --left) {
    const size_t slot = agenda_.first_slot();
    if (slot < ports_.size()) {
      depart(slot, agenda_.first_time());
    } else {
      arrive(slot - ports_.size(), agenda_.first_time());
    }
  }
  arrival_ = {.time = pass_.now};
  flush_cables();
}

void Switch::stop_timing(PortId id) {
  Port& port = ports_[id];
  Inlet& inlet = port.inlet;
  inlet = {.shares = inlet.shares};
  agenda_.set(arrival_slot(id), kNever);
  port.outlet.transmitter.resume(kDataLanes);
  for_each_lane(port.outlet.queued, [&](Lane lane) { drop_queue(id, lane, Drop::kLinkDown, pass_.now); });
  schedule_departure(id);
}

}  // namespace hicain::switching
