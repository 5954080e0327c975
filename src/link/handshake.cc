// Checks the terms that a switch has sent.
#include "link/handshake.h"

#include <algorithm>

namespace hicain::link {

bool is_possible(const LinkTerms& terms) {
  const auto is_rate = [](BitRate rate) { return rate == 0 || (rate >= kMinRate && rate <= kMaxRate); };
  for (size_t index = 0; index < terms.dcqcn.size(); ++index) {
    const DcqcnParameter& limits = kDcqcnParameters[index];
    if (terms.dcqcn[index] < limits.least || terms.dcqcn[index] > limits.most) return false;
  }
  return is_rate(terms.line.rate) && is_rate(terms.reference_rate) && terms.line.delay >= Duration{} &&
         terms.line.delay <= kMaxCableDelay && terms.qos.classifier.trust <= Trust::kPcp &&
         std::ranges::max(terms.qos.classifier.priority_of_dscp) < kPriorities &&
         std::ranges::max(terms.qos.ets.class_of) < kPriorities;
}

}  // namespace hicain::link
