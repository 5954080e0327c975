// Notices settings of a port that will not do what their user expects.
#pragma once

#include "fabric/fabric.h"

namespace hicain::fabric {

// What the port may hold of a lossless priority before it pauses, while it alone fills the buffer.
size_t pause_threshold(Fabric& fabric, SwitchPort where);

// Each member adds its notes. They do not name the port, so that those of many ports can be merged.
class Advice {
 public:
  Advice(Fabric& fabric, SwitchPort where)
      : fabric_(fabric), where_(where), plan_(fabric.topology().at(where)) {}

  void on_rate();
  void on_pfc();
  void on_ecn();
  void on_ets();
  // What the counters show. It has nothing to say of a port that has carried nothing.
  void on_traffic();

  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  bool acts_here(const char* feature);
  void on_idle_priorities();
  void on_far_end();
  void on_thresholds(SwitchPort marking, SwitchPort pausing);
  [[nodiscard]] std::vector<SwitchPort> ports_of_switch() const;

  Fabric& fabric_;
  SwitchPort where_;
  const PortPlan& plan_;
  std::vector<std::string> notes_;
};

}  // namespace hicain::fabric
