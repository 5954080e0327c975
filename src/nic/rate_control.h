// The reaction point of DCQCN (Zhu et al., SIGCOMM 2015, section 3.1): the rate of one flow.
#pragma once

#include "base/dcqcn_settings.h"

namespace hicain::nic {

// It needs no timers: each call first catches up with those that would have fired.
class RateControl {
 public:
  // A flow starts at full speed, and is limited from its first CNP until it has recovered and paused.
  [[nodiscard]] bool limited() const { return limited_; }
  [[nodiscard]] double rate() const { return rate_; }
  // Whether pacing holds it below its line's rate.
  [[nodiscard]] bool slowed(BitRate full) const { return limited_ && rate_ < static_cast<double>(full); }

  void on_cnp(const DcqcnValues& values, BitRate full, Time now);
  // Returns how long the bytes take at the flow's rate.
  Duration on_sent(const DcqcnValues& values, BitRate full, size_t bytes, Time start);

 private:
  void catch_up(const DcqcnValues& values, BitRate full, Time now);
  void increase(const DcqcnValues& values, BitRate full);

  bool limited_ = false;
  double rate_ = 0;
  double target_ = 0;
  double alpha_ = 0;
  Time cnp_at_;
  Time cut_at_;
  Time increased_at_;  // by the timer
  Time sent_until_;
  uint64_t bytes_ = 0;
  uint64_t timer_steps_ = 0;
  uint64_t byte_steps_ = 0;
};

}  // namespace hicain::nic
