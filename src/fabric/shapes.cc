// A switch's ports towards the nodes come first, and its uplinks after them.
#include "fabric/shapes.h"

#include <fmt/core.h>

#include "fabric/port_settings.h"

namespace hicain::fabric {
namespace {

using yaml::Field;
using yaml::Fields;
using yaml::Mistake;

constexpr unsigned kUsualNodesPerLeaf = 2;
// A fat tree has 5k^3/4 ports.
constexpr unsigned kMaxK = 22;
static_assert(5 * kMaxK * kMaxK * kMaxK / 4 <= kMaxLabPorts);

// Switches are named from 1.
PortName port_of(const char* tier, unsigned index, unsigned port) {
  return {.owner = fmt::format("{}{}", tier, index + 1), .port = port};
}

}  // namespace

Shape::Shape(const Field& leaf_spine, const Field& fat_tree) {
  if (leaf_spine && fat_tree) fat_tree.refuse("the lab is a leaf-spine fabric already; keep one of the two");
  if (leaf_spine) read_leaf_spine(leaf_spine);
  if (fat_tree) read_fat_tree(fat_tree);
}

void Shape::read_leaf_spine(const Field& field) {
  const Fields fields(field, {"leaves leafs", "spines", "nodes_per_leaf hosts_per_leaf", "uplinks uplink"});
  line_ = field.line();
  leaves_ = fields.required("leaves").number(1, kMaxSwitches);
  spines_ = fields.required("spines").number(1, kMaxSwitches);
  if (const Field count = fields["nodes_per_leaf"]) nodes_per_leaf_ = count.number(1, kMaxSwitchPorts);
  read_uplinks(fields["uplinks"], true);
  if (size_t{2} * leaves_ * spines_ * parallel_uplinks_ > kMaxLabPorts)
    field.refuse(fmt::format("the lab has over {} ports; use fewer leaves or spines", kMaxLabPorts));
}

void Shape::read_fat_tree(const Field& field) {
  const bool bare = field.is_number();
  const Fields fields(bare ? Field{} : field, {"k", "uplinks uplink"});
  const Field k = bare ? field : fields.required("k");
  line_ = field.line();
  k_ = k.number(2, kMaxK);
  if (k_ % 2 != 0) k.refuse("half the ports of a fat tree's switches lead up; give an even number");
  leaves_ = k_ * k_ / 2;
  nodes_per_leaf_ = k_ / 2;
  read_uplinks(fields["uplinks"], false);
}

void Shape::read_uplinks(const Field& field, bool countable) {
  const bool bare = countable && field.is_number();
  uplinks_ = countable ? std::make_shared<Fields>(Fields(bare ? Field{} : field, {"count"}, kPortSettings))
                       : std::make_shared<Fields>(Fields(field, {}, kPortSettings));
  if (const Field count = bare ? field : (*uplinks_)["count"])
    parallel_uplinks_ = count.number(1, kMaxSwitchPorts);
}

std::optional<unsigned> Shape::usual_nodes() const {
  if (leaves_ == 0) return std::nullopt;
  const unsigned nodes = leaves_ * nodes_per_leaf_.value_or(kUsualNodesPerLeaf);
  if (nodes > kMaxNodes) throw Mistake(line_, fmt::format("the lab has over {} nodes; use fewer", kMaxNodes));
  return nodes;
}

unsigned Shape::node_ports(unsigned nodes) const {
  return nodes_per_leaf_.value_or((nodes + leaves_ - 1) / leaves_);
}

std::vector<SwitchWish> Shape::switches(unsigned nodes) const {
  std::vector<SwitchWish> wishes;
  const auto add = [&](const char* tier, unsigned count, unsigned ports) {
    for (unsigned index = 0; index < count; ++index)
      wishes.push_back({.name = port_of(tier, index, 0).owner, .least_ports = ports, .line = line_});
  };
  if (k_ != 0) {
    add("edge", leaves_, k_);
    add("agg", leaves_, k_);
    add("core", leaves_ / 2, k_);
  } else if (leaves_ != 0) {
    add("leaf", leaves_, node_ports(nodes) + spines_ * parallel_uplinks_);
    add("spine", spines_, leaves_ * parallel_uplinks_);
  }
  return wishes;
}

std::vector<CableWish> Shape::cables(unsigned nodes) const {
  std::vector<CableWish> cables;
  if (leaves_ == 0) return cables;
  const unsigned room = leaves_ * node_ports(nodes);
  if (nodes > room) {
    throw Mistake(line_, fmt::format("the fabric has room for {} nodes, not {}; raise '{}'", room, nodes,
                                     k_ != 0 ? "k" : "nodes_per_leaf"));
  }
  for (unsigned leaf = 0, node = 0; leaf < leaves_; ++leaf) {
    const unsigned share = nodes_per_leaf_.value_or(nodes / leaves_ + (leaf < nodes % leaves_ ? 1 : 0));
    for (unsigned port = 0; port < share && node < nodes; ++port) {
      cables.push_back({.ends = {PortName{.owner = fmt::format("node{}", ++node), .port = 1},
                                 port_of(k_ != 0 ? "edge" : "leaf", leaf, port)},
                        .line = line_});
    }
  }
  if (k_ != 0) {
    add_fat_tree_cables(cables);
  } else {
    add_leaf_spine_cables(cables, nodes);
  }
  return cables;
}

void Shape::add_leaf_spine_cables(std::vector<CableWish>& cables, unsigned nodes) const {
  const unsigned each = parallel_uplinks_;
  for (unsigned leaf = 0; leaf < leaves_; ++leaf) {
    for (unsigned uplink = 0; uplink < spines_ * each; ++uplink) {
      cables.push_back({.ends = {port_of("leaf", leaf, node_ports(nodes) + uplink),
                                 port_of("spine", uplink / each, leaf * each + uplink % each)},
                        .settings = uplinks_,
                        .line = line_});
    }
  }
}

// In a pod every edge switch reaches every aggregation switch. The Nth of those reaches the Nth group of
// cores.
void Shape::add_fat_tree_cables(std::vector<CableWish>& cables) const {
  const unsigned half = k_ / 2;
  for (unsigned index = 0; index < leaves_; ++index) {
    const unsigned pod = index / half;
    const unsigned place = index % half;
    for (unsigned up = 0; up < half; ++up) {
      cables.push_back({.ends = {port_of("edge", index, half + up), port_of("agg", pod * half + up, place)},
                        .settings = uplinks_,
                        .line = line_});
      cables.push_back({.ends = {port_of("agg", index, half + up), port_of("core", place * half + up, pod)},
                        .settings = uplinks_,
                        .line = line_});
    }
  }
}

}  // namespace hicain::fabric
