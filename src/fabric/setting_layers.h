// Gives each port the settings of its lab, then of its switch, then of its cable, and then its own.
#pragma once

#include "fabric/cabling.h"

namespace hicain::fabric {

// Call its members in the order in which they stand. They throw yaml::Mistake.
class SettingLayers {
 public:
  // The topology has its ports and cables.
  explicit SettingLayers(Topology& topology) : lab_(topology) {}

  void add_lab_and_switches(const yaml::Fields& lab, std::optional<BitRate> rate,
                            const std::vector<SwitchWish>& switches);
  void add_cable(SwitchPort end, const yaml::Fields& fields);
  // Its rate and delay hold for both ends of its cable.
  void add_port(SwitchPort port, const yaml::Fields& fields);

 private:
  void negotiate_lines(const std::vector<SwitchWish>& switches);

  Topology& lab_;
  std::map<SwitchPort, yaml::Fields> ports_;
};

}  // namespace hicain::fabric
