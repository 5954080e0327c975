// What the command line asks for. The options are spelled as those of NVIDIA's tool.
#pragma once

#include <array>
#include <optional>

#include "tools/mlnx_qos/dcb.h"

namespace hicain::dcb {

template <typename T>
using List = std::optional<std::array<T, kClasses>>;

struct DscpChange {
  enum Action : uint8_t { kSet, kDelete, kFlush } action = kFlush;
  dcb_app entry{};
};

struct Options {
  std::string interface;
  bool all_classes = false;
  std::optional<bool> host_controls;
  std::optional<bool> trust_dscp;
  std::vector<DscpChange> dscp_changes;
  List<uint8_t> pfc;
  List<uint8_t> class_of_priority;
  List<uint8_t> algorithms;
  List<uint8_t> shares;
  List<uint64_t> max_kbps;
  List<uint8_t> buffer_of_priority;
  List<uint32_t> buffer_sizes;
};

// Nothing if it has printed the help.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace hicain::dcb
