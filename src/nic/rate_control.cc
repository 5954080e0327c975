#include "nic/rate_control.h"

#include <algorithm>
#include <cmath>

namespace hicain::nic {
namespace {

using Microseconds = std::chrono::microseconds;

constexpr double kFixedPointOne = 1024;
constexpr uint64_t kByteUnit = 64;

}  // namespace

void RateControl::on_cnp(const DcqcnValues& values, BitRate full, Time now) {
  if (limited_) catch_up(values, full, now);
  const double keep = values[HICAIN_DCQCN_dce_tcp_g] / kFixedPointOne;
  const bool first = !limited_;
  if (first) {
    *this = {};
    limited_ = true;
    rate_ = target_ = static_cast<double>(full);
    alpha_ = values[HICAIN_DCQCN_initial_alpha_value] / kFixedPointOne;
    sent_until_ = now;
  } else {
    const int64_t quiet_periods = (now - cnp_at_) / Microseconds(values[HICAIN_DCQCN_dce_tcp_rtt]);
    alpha_ *= std::pow(keep, static_cast<double>(quiet_periods));
  }

  if (first || now - cut_at_ >= Microseconds(values[HICAIN_DCQCN_rate_reduce_monitor_period])) {
    if (values[HICAIN_DCQCN_clamp_tgt_rate] != 0 || byte_steps_ != 0 ||
        (values[HICAIN_DCQCN_clamp_tgt_rate_after_time_inc] != 0 && timer_steps_ != 0)) {
      target_ = rate_;
    }
    const double factor = std::max(1 - alpha_ / 2, values[HICAIN_DCQCN_rpg_min_dec_fac] / 100.0);
    rate_ = std::max(rate_ * factor,
                     static_cast<double>(std::min(values[HICAIN_DCQCN_rpg_min_rate] * kMbps, full)));
    cut_at_ = increased_at_ = now;
    bytes_ = timer_steps_ = byte_steps_ = 0;
  }
  alpha_ = keep * alpha_ + (1 - keep);
  cnp_at_ = now;
}

Duration RateControl::on_sent(const DcqcnValues& values, BitRate full, size_t bytes, Time start) {
  catch_up(values, full, start);
  if (!slowed(full)) {
    sent_until_ = start;
    return {};
  }
  const Duration length(std::llround(static_cast<double>(bytes) * 8e9 / rate_));
  sent_until_ = start + length;
  const uint64_t period = values[HICAIN_DCQCN_rpg_byte_reset] * kByteUnit;
  for (bytes_ += bytes; bytes_ >= period; bytes_ -= period) {
    increase(values, full);
    ++byte_steps_;
  }
  return length;
}

void RateControl::catch_up(const DcqcnValues& values, BitRate full, Time now) {
  const Microseconds period(values[HICAIN_DCQCN_rpg_time_reset]);
  for (; slowed(full) && now - increased_at_ >= period; increased_at_ += period) {
    increase(values, full);
    ++timer_steps_;
  }
  if (slowed(full)) return;
  rate_ = target_ = static_cast<double>(full);
  // Otherwise an old connection would meet new congestion with an alpha that has decayed to nothing.
  if (now - sent_until_ >= period) limited_ = false;
}

// Fast recovery, then additive increase, and hyper increase once both the timer and the bytes are past it.
void RateControl::increase(const DcqcnValues& values, BitRate full) {
  const uint64_t recovery = values[HICAIN_DCQCN_rpg_threshold];
  if (std::min(timer_steps_, byte_steps_) > recovery) {
    target_ += static_cast<double>(values[HICAIN_DCQCN_rpg_hai_rate] * kMbps);
  } else if (std::max(timer_steps_, byte_steps_) >= recovery) {
    target_ += static_cast<double>(values[HICAIN_DCQCN_rpg_ai_rate] * kMbps);
  }
  target_ = std::min(target_, static_cast<double>(full));
  rate_ = (rate_ + target_) / 2;
  // Halving would never quite get there.
  if (target_ - rate_ < target_ / kFixedPointOne / 64) rate_ = target_;
}

}  // namespace hicain::nic
