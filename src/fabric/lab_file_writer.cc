// Writes a topology as a lab file that names every port, and leaves out the settings that are as usual.
#include <algorithm>

#include <fmt/format.h>

#include "base/quantity.h"
#include "fabric/lab_file.h"
#include "fabric/yaml_tree.h"

namespace hicain::fabric {
namespace {

using Lines = std::vector<std::string>;

std::string braced(const Lines& settings) {
  return fmt::format("{{{}}}", fmt::join(settings, ", "));
}

std::string section(std::string_view name, const Lines& lines) {
  return lines.empty() ? "" : fmt::format("{}:\n  {}\n", name, fmt::join(lines, "\n  "));
}

std::string memory_text(unsigned mib) {
  return mib % 1024 == 0 ? fmt::format("{}G", mib / 1024) : fmt::format("{}M", mib);
}

std::string node_settings(const NodePlan& node, const NodePlan& usual) {
  Lines settings;
  if (node.foreign) settings.emplace_back("foreign: true");
  if (node.memory_mib != usual.memory_mib) settings.push_back("memory: " + memory_text(node.memory_mib));
  if (node.cpus != usual.cpus) settings.push_back(fmt::format("cpus: {}", node.cpus));
  Lines adapters;
  for (const auto& ports : node.adapters) adapters.push_back(fmt::format("ports: {}", ports.size()));
  if (std::ranges::count(adapters, adapters[0]) != std::ssize(adapters)) {
    settings.push_back(fmt::format("adapters: [{{{}}}]", fmt::join(adapters, "}, {")));
  } else {
    if (adapters.size() > 1) settings.push_back(fmt::format("adapters: {}", adapters.size()));
    if (node.adapters[0].size() > 1) settings.push_back(adapters[0]);
  }
  return braced(settings);
}

std::string nodes_section(const Topology& lab) {
  Lines settings;
  for (const NodePlan& node : lab.nodes) settings.push_back(node_settings(node, lab.nodes[0]));
  if (std::ranges::count(settings, "{}") == std::ssize(settings))
    return fmt::format("nodes: {}\n", settings.size());
  Lines lines;
  for (size_t first = 0, end = 1; first < settings.size(); first = end++) {
    while (end < settings.size() && settings[end] == settings[first]) ++end;
    const std::string range = end == first + 1 ? "" : fmt::format("-{}", end);
    lines.push_back(fmt::format("node{}{}: {}", first + 1, range, settings[first]));
  }
  return section("nodes", lines);
}

std::string switches_section(const Topology& lab) {
  Lines lines;
  for (const SwitchPlan& each : lab.switches) {
    if (!each.is_wire)
      lines.push_back(fmt::format("{}: {{ports: {}}}", yaml::scalar(each.name), each.ports.size()));
  }
  return lines.empty() ? "switches: 0\n" : section("switches", lines);
}

std::string links_section(const Topology& lab) {
  Lines lines;
  for (const SwitchPort port : lab.all_ports()) {
    const auto other = lab.far_end(port);
    const auto* node = std::get_if<AdapterPort>(&lab.at(port).peer);
    if (other && *other < port) continue;
    if (node != nullptr && other) {
      const auto* second = std::get_if<AdapterPort>(&lab.at(*other).peer);
      if (second != nullptr)
        lines.push_back(fmt::format("- {} -- {}", lab.name_of(*node), lab.name_of(*second)));
    } else if (node != nullptr) {
      lines.push_back(fmt::format("- {} -- {}", lab.name_of(*node), lab.full_name_of(port)));
    } else if (other) {
      lines.push_back(fmt::format("- {} -- {}", lab.full_name_of(port), lab.full_name_of(*other)));
    }
  }
  return section("links", lines);
}

std::string faults_text(const FaultSettings& faults) {
  Lines settings;
  for (const auto& [name, chance] : {std::pair{"drop", faults.drop},
                                     {"corrupt", faults.corrupt},
                                     {"duplicate", faults.duplicate},
                                     {"reorder", faults.reorder}}) {
    if (chance > 0) settings.push_back(fmt::format("{}: {:.15g}%", name, chance * 100));
  }
  if (faults.delay > Duration{}) {
    const std::string rounded = format_duration(faults.delay);
    const bool exact = parse_duration(rounded) == faults.delay;
    settings.push_back("delay: " + (exact ? rounded : fmt::format("{}ns", faults.delay.count())));
  }
  settings.push_back(fmt::format("seed: {}", faults.seed));
  return braced(settings);
}

std::string ports_section(const Topology& lab, LinkMode usual) {
  Lines lines;
  for (const SwitchPort port : lab.all_ports()) {
    const PortPlan& plan = lab.at(port);
    Lines settings;
    if (plan.mode != usual) settings.push_back(fmt::format("mode: {}", link_mode_name(plan.mode)));
    if (plan.down) settings.emplace_back("down: true");
    if (plan.faults.any()) settings.push_back("faults: " + faults_text(plan.faults));
    if (!settings.empty()) lines.push_back(fmt::format("{}: {}", lab.full_name_of(port), braced(settings)));
  }
  return section("ports", lines);
}

std::string subnet_section(const Topology& lab) {
  const SubnetPlan& subnet = lab.subnet;
  Lines lines;
  if (!subnet.manager) lines.emplace_back("manager: false");
  if (subnet.lmc != 0) lines.push_back(fmt::format("lmc: {}", subnet.lmc));
  if (subnet.broadcast_mtu != SubnetPlan{}.broadcast_mtu)
    lines.push_back(fmt::format("mtu: {}", subnet.broadcast_mtu));
  if (!subnet.partitions.empty()) lines.emplace_back("partitions:");
  for (const PartitionPlan& partition : subnet.partitions) {
    Lines settings = {fmt::format("pkey: {:#06x}", partition.pkey)};
    if (!partition.full.empty())
      settings.push_back(fmt::format("full: [node{}]", fmt::join(partition.full, ", node")));
    if (!partition.limited.empty())
      settings.push_back(fmt::format("limited: [node{}]", fmt::join(partition.limited, ", node")));
    lines.push_back("  - " + braced(settings));
  }
  if (std::ranges::any_of(lab.switches, [](const SwitchPlan& each) { return !each.lft.empty(); }))
    lines.emplace_back("lft:");
  for (const SwitchPlan& each : lab.switches) {
    for (const auto& [dlid, port] : each.lft) {
      lines.push_back(fmt::format("  - {{switch: {}, dlid: {}, port: {}}}", yaml::scalar(each.name), dlid,
                                  port ? std::to_string(*port) : "none"));
    }
  }
  return section("subnet", lines);
}

}  // namespace

std::string write_lab_file(const Topology& topology) {
  const std::vector<SwitchPort> ports = topology.all_ports();
  const size_t infiniband = std::ranges::count(ports, LinkMode::kInfiniBand,
                                               [&](SwitchPort port) { return topology.at(port).mode; });
  const LinkMode usual = 2 * infiniband > ports.size() ? LinkMode::kInfiniBand : LinkMode::kEthernet;
  const NodePlan& first = topology.nodes.front();

  std::string text = fmt::format("version: {}\nlink: {}\n", kLabFileVersion, link_mode_name(usual));
  if (!topology.kernel.empty()) text += fmt::format("kernel: {}\n", yaml::scalar(topology.kernel));
  text += fmt::format("memory: {}\ncpus: {}\n", memory_text(first.memory_mib), first.cpus);
  return text + nodes_section(topology) + switches_section(topology) + links_section(topology) +
         ports_section(topology, usual) + subnet_section(topology);
}

}  // namespace hicain::fabric
