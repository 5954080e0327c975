// What a switch port tells its adapter, as autonegotiation and DCBX would.
#pragma once

#include "base/dcqcn_settings.h"
#include "base/qos.h"

namespace hicain {

struct LinkTerms {
  Line line;
  // What DCQCN takes for full speed: the line's rate, or else the highest in the lab, or else 0.
  BitRate reference_rate = 0;
  Qos qos;
  DcqcnValues dcqcn = DcqcnSettings{}.values_at(0);

  bool operator==(const LinkTerms&) const = default;
};

}  // namespace hicain
