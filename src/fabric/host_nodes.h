// The lab's host nodes, whose adapters run in the daemon and are plugged straight into its switches.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <vector>

#include "base/result.h"

namespace hicain::host {
class Node;
}

namespace hicain::fabric {

class Fabric;

class HostNodes {
 public:
  // Builds them, each with its files in `folder_of(number)`.
  HostNodes(Fabric& fabric, const std::function<std::filesystem::path(unsigned node)>& folder_of);
  ~HostNodes();

  [[nodiscard]] std::vector<host::Node*> nodes() const;
  // Plugs them in, and lets programs attach.
  Result<> start();

 private:
  class Member;

  std::vector<std::unique_ptr<Member>> members_;
};

}  // namespace hicain::fabric
