// The values of each tuning.
#include "base/dcqcn_settings.h"

#include <algorithm>
#include <cmath>

namespace hicain {
namespace {

constexpr BitRate kPaperRate = 40 * kGbps;

DcqcnValues paper_values() {
  DcqcnValues values{};
  values[HICAIN_DCQCN_min_time_between_cnps] = 50;
  values[HICAIN_DCQCN_cnp_dscp] = 48;
  values[HICAIN_DCQCN_cnp_802p_prio] = 6;
  values[HICAIN_DCQCN_np_enable] = 0xff;
  values[HICAIN_DCQCN_rp_enable] = 0xff;
  values[HICAIN_DCQCN_dce_tcp_g] = 1024 - 1024 / 256;
  values[HICAIN_DCQCN_dce_tcp_rtt] = 55;
  values[HICAIN_DCQCN_initial_alpha_value] = 1024;
  values[HICAIN_DCQCN_rate_reduce_monitor_period] = 0;
  values[HICAIN_DCQCN_rpg_min_dec_fac] = 50;
  values[HICAIN_DCQCN_rpg_time_reset] = 55;
  values[HICAIN_DCQCN_rpg_byte_reset] = 10'000'000 / 64;
  values[HICAIN_DCQCN_rpg_threshold] = 5;
  values[HICAIN_DCQCN_rpg_ai_rate] = 40;
  values[HICAIN_DCQCN_clamp_tgt_rate] = 1;
  values[HICAIN_DCQCN_clamp_tgt_rate_after_time_inc] = 1;
  // The paper gives neither. The first is NVIDIA's, and the second that of the authors' simulator.
  values[HICAIN_DCQCN_rpg_min_rate] = 1;
  values[HICAIN_DCQCN_rpg_hai_rate] = 200;
  return values;
}

DcqcnValues nvidia_values() {
  DcqcnValues values = paper_values();
  values[HICAIN_DCQCN_min_time_between_cnps] = 4;
  values[HICAIN_DCQCN_dce_tcp_g] = 1019;
  values[HICAIN_DCQCN_dce_tcp_rtt] = 1;
  values[HICAIN_DCQCN_initial_alpha_value] = 1023;
  values[HICAIN_DCQCN_rate_reduce_monitor_period] = 4;
  values[HICAIN_DCQCN_rpg_time_reset] = 300;
  values[HICAIN_DCQCN_rpg_byte_reset] = 32767;
  values[HICAIN_DCQCN_rpg_threshold] = 1;
  values[HICAIN_DCQCN_rpg_ai_rate] = 5;
  values[HICAIN_DCQCN_rpg_hai_rate] = 50;
  values[HICAIN_DCQCN_clamp_tgt_rate] = 0;
  return values;
}

void scale(DcqcnValues& values, hicain_dcqcn_parameter index, double factor) {
  const DcqcnParameter& limits = kDcqcnParameters[index];
  values[index] = static_cast<uint32_t>(
      std::clamp<double>(std::round(values[index] * factor), limits.least, limits.most));
}

}  // namespace

DcqcnValues DcqcnSettings::values_at(BitRate rate) const {
  DcqcnValues values = tuning == DcqcnTuning::kNvidia ? nvidia_values() : paper_values();
  if (tuning == DcqcnTuning::kScaled) {
    const double ratio = static_cast<double>(rate != 0 ? rate : kNominalRate) / kPaperRate;
    for (const auto step : {HICAIN_DCQCN_rpg_ai_rate, HICAIN_DCQCN_rpg_hai_rate}) scale(values, step, ratio);
    for (const auto period :
         {HICAIN_DCQCN_min_time_between_cnps, HICAIN_DCQCN_dce_tcp_rtt, HICAIN_DCQCN_rpg_time_reset}) {
      scale(values, period, std::max(1 / ratio, 1.0));
    }
  }
  return with_choices(values, chosen);
}

DcqcnValues with_choices(DcqcnValues values, const DcqcnChoices& chosen) {
  for (size_t index = 0; index < values.size(); ++index) {
    const DcqcnParameter& limits = kDcqcnParameters[index];
    values[index] = std::clamp(chosen[index].value_or(values[index]), limits.least, limits.most);
  }
  return values;
}

}  // namespace hicain
