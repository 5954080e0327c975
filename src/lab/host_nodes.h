// A lab's host nodes, as its supervisor sees them. Their adapters are in the switch's daemon.
#pragma once

#include <optional>

#include "lab/namespaces.h"
#include "lab/options.h"
#include "lab/state.h"

namespace hicain::lab {

class HostNodes {
 public:
  // Takes the isolated tier if the options and the machine allow it.
  HostNodes(const LabDir& dir, const LabOptions& options);

  void watch(Poller& poller);
  void describe(LabState& state) const;

 private:
  std::optional<LabNamespaces> namespaces_;
  runtime::Fd loopback_claim_;
  std::string tier_reason_;
};

}  // namespace hicain::lab
