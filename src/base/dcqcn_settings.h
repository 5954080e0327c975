// The parameters of DCQCN, and the published tunings of them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/line.h"
#include "hicain/dcqcn.h"

namespace hicain {

struct DcqcnParameter {
  std::string_view name;
  uint32_t least = 0;
  uint32_t most = 0;
};

#define HICAIN_DCQCN_ROW(name, side, least, most) DcqcnParameter{#name, least, most},
inline constexpr std::array kDcqcnParameters = {HICAIN_DCQCN_PARAMETERS(HICAIN_DCQCN_ROW)};
#undef HICAIN_DCQCN_ROW

// Indexed by enum hicain_dcqcn_parameter.
using DcqcnValues = std::array<uint32_t, HICAIN_DCQCN_COUNT>;

using DcqcnChoices = std::array<std::optional<uint32_t>, HICAIN_DCQCN_COUNT>;

// Each value is kept within its limits.
DcqcnValues with_choices(DcqcnValues values, const DcqcnChoices& chosen);

enum class DcqcnTuning : uint8_t {
  kScaled,  // The paper's, with its steps in proportion to the rate, and its times longer below 40 Gb/s.
  kPaper,   // Zhu et al., SIGCOMM 2015.
  kNvidia,  // The defaults of ConnectX-4 and later.
};

struct DcqcnSettings {
  DcqcnTuning tuning = DcqcnTuning::kScaled;
  // Those that differ from the tuning.
  DcqcnChoices chosen{};

  bool operator==(const DcqcnSettings&) const = default;
  [[nodiscard]] DcqcnValues values_at(BitRate rate) const;
};

}  // namespace hicain
