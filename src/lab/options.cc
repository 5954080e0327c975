// Reads node names as users type them.
#include "lab/options.h"

#include <fmt/format.h>

#include <stdexcept>

namespace hicain::lab {

unsigned parse_node(std::string_view text, unsigned nodes) {
  const uint64_t node = fabric::parse_number(text).value_or(fabric::parse_node_name(text).value_or(0));
  if (node >= 1 && node <= nodes) return node;
  throw std::runtime_error(fmt::format("there is no node \"{}\"; the lab has {}", text,
                                       nodes == 1 ? "only node1" : fmt::format("node1 to node{}", nodes)));
}

}  // namespace hicain::lab
