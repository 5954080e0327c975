// Starting and stopping labs.
#pragma once

#include <optional>

#include "lab/lab_dir.h"
#include "lab/node_ports.h"
#include "lab/options.h"
#include "lab/process.h"

namespace hicain::lab {

// A lab that stops when this object or this process ends, unless it is detached.
class Lab {
 public:
  Lab(LabDir dir, const LabOptions& options);
  Lab(const Lab&) = delete;
  Lab& operator=(const Lab&) = delete;
  ~Lab();

  [[nodiscard]] const LabDir& dir() const { return dir_; }

  // Returns once every port is active and every address answers, as far as the lab's settings allow.
  void await_ready() const;
  void detach();
  // Leaves the lab's folder behind when the lab stops, and says where it is.
  void keep_logs();

 private:
  void await_boot() const;
  void await_host_ports(std::vector<PortGoal> goals) const;

  LabDir dir_;
  fabric::Topology topology_;
  runtime::Fd lifeline_;
  std::optional<Process> supervisor_;
};

// A new private directory for one lab, which goes when the lab does.
LabDir fresh_lab_dir();

// Stops the lab, or clears away a dead one. False if there was neither.
bool stop_lab(const LabDir& dir);

// Runs a command on this machine beside a lab of its own, and returns its exit status. If node1 is a
// host node, the command runs on it.
int run_with_lab(const LabDir& dir, const LabOptions& options, const Arguments& arguments);

}  // namespace hicain::lab
