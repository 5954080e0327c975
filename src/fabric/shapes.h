// Leaf-spine fabrics and fat trees: the switches and cables that a few numbers stand for.
#pragma once

#include "fabric/cabling.h"

namespace hicain::fabric {

// Everything here throws yaml::Mistake.
class Shape {
 public:
  // The lab has the shape that one of the two describes, or none.
  Shape(const yaml::Field& leaf_spine, const yaml::Field& fat_tree);

  // How many nodes it has if the file does not say.
  [[nodiscard]] std::optional<unsigned> usual_nodes() const;
  // Each has the ports that its place in the shape needs.
  [[nodiscard]] std::vector<SwitchWish> switches(unsigned nodes) const;
  [[nodiscard]] std::vector<CableWish> cables(unsigned nodes) const;

 private:
  void read_leaf_spine(const yaml::Field& field);
  void read_fat_tree(const yaml::Field& field);
  void read_uplinks(const yaml::Field& field, bool countable);
  [[nodiscard]] unsigned node_ports(unsigned nodes) const;
  void add_leaf_spine_cables(std::vector<CableWish>& cables, unsigned nodes) const;
  void add_fat_tree_cables(std::vector<CableWish>& cables) const;

  unsigned line_ = 0;
  unsigned leaves_ = 0;  // The switches that nodes are plugged into, in either shape.
  unsigned spines_ = 0;
  unsigned k_ = 0;
  std::optional<unsigned> nodes_per_leaf_;
  unsigned parallel_uplinks_ = 1;
  std::shared_ptr<const yaml::Fields> uplinks_;
};

}  // namespace hicain::fabric
