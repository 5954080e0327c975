// What the supervisor knows about its lab. It keeps this in a file, so that asking never waits.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "lab/lab_dir.h"

namespace hicain::lab {

enum class Phase { kBooting, kRunning, kPaused, kStopped };

std::string to_string(Phase phase);

struct NodeState {
  unsigned number = 0;
  bool is_host = false;
  pid_t pid = 0;
  Phase phase = Phase::kBooting;
  unsigned resets = 0;
  std::string problem;  // What the guest could not set up.

  bool operator==(const NodeState&) const = default;
};

struct LabState {
  pid_t supervisor = 0;
  bool switch_exited = false;  // The switch that the lab started; another may have taken its place.
  std::string kernel;
  std::string accelerator;
  std::string tier;  // Of the host nodes, if there are any.
  std::string tier_reason;
  std::vector<NodeState> nodes;

  bool operator==(const LabState&) const = default;
};

void write_state(const LabDir& dir, const LabState& state);

// Throws when no lab is running.
LabState read_state(const LabDir& dir);

// The state with the switch's view and the paths of the logs, for `hicain status`.
std::string status_json(const LabDir& dir);
std::string status_text(const LabDir& dir);

}  // namespace hicain::lab
