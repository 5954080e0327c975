// A node's part of /sys and /dev, as real files in its folder. They are written when a program first asks, so
// that a node which nobody uses costs none.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/fd.h"

namespace hicain::host {

class Node;

// By path. Folders follow from their contents.
struct Entry {
  std::string text;
  bool is_link = false;

  bool operator==(const Entry&) const = default;
};
using Tree = std::map<std::string, Entry>;

// sysfs_tree.cc
Tree describe_devices(const Node& node, bool with_interfaces);
Tree describe_counters(const Node& node);
// Changes whenever describe_devices() would, and costs far less.
std::string fingerprint(const Node& node);

class Sysfs {
 public:
  explicit Sysfs(const Node& node) : node_(node) {}

  // Brings the files up to date. Returns 0 or a negative errno.
  int publish(bool with_counters);
  // The same, but only if they have been published before.
  void update();
  // Makes the tree list the ports' interfaces in /sys/class/net, for a node that has no real ones.
  void show_interfaces() { shows_interfaces_ = true; }

 private:
  bool write(Tree& written, const Tree& wanted) const;
  [[nodiscard]] bool replace(const std::string& path, const Entry& entry) const;

  const Node& node_;
  bool shows_interfaces_ = false;
  runtime::Fd root_;
  std::string fingerprint_;
  Tree devices_;
  Tree counters_;
};

}  // namespace hicain::host
