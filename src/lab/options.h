// What a user may choose about a lab.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace hicain::lab {

inline constexpr unsigned kMaxNodes = 254;
inline constexpr unsigned kMaxCpus = 64;

struct LabOptions {
  unsigned nodes = 2;
  std::set<unsigned> foreign;  // Nodes with virtio-net and Soft-RoCE instead of our adapter.
  std::string kernel;          // Empty for the image's default.
  unsigned memory_mib = 1024;
  unsigned cpus = 1;
  std::string accelerator = "auto";  // Or "kvm" or "tcg".
  bool baseline_link = false;        // Joins nodes 1 and 2 directly as well, for Soft-RoCE.
};

std::string lower_case(std::string_view text);

// "node2", "Node2" or "2". Throws unless the lab has that node.
unsigned parse_node(std::string_view text, unsigned nodes);

// "2G", "1.5GiB", "512mb", or a bare number of MiB.
unsigned parse_memory_mib(std::string_view text);

}  // namespace hicain::lab
