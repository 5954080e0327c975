// A command on a node of either kind, with no input and with its output kept.
#pragma once

#include "lab/lab_dir.h"
#include "lab/process.h"

namespace hicain::lab {

// `hicain exec` with these arguments.
Arguments exec_command(const LabDir& dir, unsigned node, const Arguments& arguments);

// The command ends when this object does.
class NodeJob {
 public:
  NodeJob(const LabDir& dir, unsigned node, const Arguments& arguments);
  NodeJob(const NodeJob&) = delete;
  NodeJob& operator=(const NodeJob&) = delete;
  ~NodeJob();

  // Waits until one of the two ends, and says whether this one has.
  [[nodiscard]] bool ends_before(const NodeJob& other, std::chrono::seconds timeout) const;
  // Returns both of its output streams together. Throws with them unless it ends well in time.
  std::string finish(std::chrono::seconds timeout);

 private:
  Arguments arguments_;
  runtime::Fd output_;
  Process process_;
  std::optional<int> status_;
};

}  // namespace hicain::lab
