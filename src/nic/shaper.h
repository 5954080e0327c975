// A port's part in quality of service: the settings in force, when its frames leave, and pause frames.
#pragma once

#include "base/lanes.h"
#include "base/link_terms.h"
#include "base/transmitter.h"
#include "nic/choices.h"
#include "nic/counters.h"

namespace hicain::nic {

// A process cannot send on the microsecond, so frames are committed a little ahead, each with its time.
class Shaper {
 public:
  static constexpr Duration kDefaultLead = std::chrono::milliseconds(1);

  Shaper(Cable& cable, Counters& counters) : cable_(cable), counters_(counters) { apply(); }

  void set_terms(const LinkTerms& terms);
  void choose(const Choices& choices);
  void set_lead(Duration lead);
  // Ends all pauses.
  void on_new_link(bool infiniband);

  [[nodiscard]] const LinkTerms& terms() const { return terms_; }
  [[nodiscard]] const Choices& choices() const { return choices_; }
  [[nodiscard]] const Qos& qos() const { return qos_; }
  [[nodiscard]] const DcqcnValues& dcqcn() const { return dcqcn_; }
  [[nodiscard]] BitRate full_rate() const;

  // Unless something has a rate, or was lately paused or marked, frames leave as fast as the cable takes
  // them.
  [[nodiscard]] bool active() const { return active_; }
  void activate(Time now);

  // What is committed must start before the horizon.
  [[nodiscard]] Time horizon(Time now) const;
  // When the horizon passes `start`.
  [[nodiscard]] Time time_to_commit(Time start) const;
  Transmitter& transmitter() { return transmitter_; }

  // These say which data lanes may be sent on. ACKs and CNPs go ahead of what is committed; all else takes
  // turns.
  void allow_urgent(Time now) {
    if (active_ && now >= active_until_) active_ = false;
    if (!active_) return;
    allowed_ = transmitter_.open(kDataLanes, now);
    start_ = std::clamp(transmitter_.free_at(), now, now + transmitter_.time_of(kMaxFrameSize));
  }
  void allow_turn(Lane lane, Time start) {
    allowed_ = lane_bit(lane);
    start_ = start;
  }
  void allow_nothing() { allowed_ = 0; }
  [[nodiscard]] bool allows(Lane lane) const {
    return !active_ || lane == kManagementLane || (allowed_ & lane_bit(lane)) != 0;
  }
  // Commits the frame that was reserved.
  void commit(Lane lane, size_t size, Crc crc, uint32_t frames = 1);
  // All that has been committed while active, with its framing.
  [[nodiscard]] uint64_t wire_bytes() const { return wire_bytes_; }

  void on_pause(const wire::Pause& pause, Time time);
  // Pauses or resumes the peer. `refused` are the lanes whose oldest frames the network stack would not take.
  // Returns whether it sent a frame.
  bool guard_buffers(unsigned refused, const wire::Mac& source, Time now);
  [[nodiscard]] bool pauses_peer() const { return pausing_ != 0; }
  [[nodiscard]] Time renewal_time() const { return renew_at_; }

 private:
  void apply();
  [[nodiscard]] Duration grain() const;
  [[nodiscard]] bool buffer_is_full(Lane lane) const;

  Cable& cable_;
  Counters& counters_;
  bool active_ = false;
  bool infiniband_ = false;
  Priorities pausing_ = 0;
  unsigned allowed_ = 0;
  Time active_until_;
  Time start_;
  uint64_t wire_bytes_ = 0;
  Duration lead_ = kDefaultLead;
  Time renew_at_ = kNever;
  Transmitter transmitter_;

  Qos qos_;
  DcqcnValues dcqcn_{};
  LinkTerms terms_;
  Choices choices_;
  PerPriority<Duration> paused_{};
};

}  // namespace hicain::nic
