// Declares and checks the options that describe a lab.
#include "cli/lab_options.h"

#include <stdexcept>

#include "lab/lab.h"

namespace hicain::cli {

lab::LabDir own_lab_dir(const Globals& globals) {
  return globals.run_dir.empty() ? lab::fresh_lab_dir()
                                 : lab::LabDir(fabric::RunDir::resolve(globals.run_dir));
}

void add_kernel_option(Command command, std::string& kernel) {
  command.option("--kernel", kernel, "Guest kernel: 6.12 (default), 6.19, 7, latest, or a Linux source tree")
      .value_name("KERNEL");
}

void LabArguments::add_machine_options(Command command) {
  command.option("--kind", kind_, "What a node is").one_of({"vm", "host"}).show_default();
  add_kernel_option(command, options_.kernel);
  command.option("--memory", memory_, "Memory of each VM").value_name("SIZE").show_default();
  command.option("--cpus", options_.cpus, "CPUs of each VM").range(1, lab::kMaxCpus).show_default();
  command.option("--accel", options_.accelerator, "auto takes KVM where it works, else emulation (tcg)")
      .one_of({"auto", "kvm", "tcg"})
      .show_default();
}

void LabArguments::add_topology_options(Command command) {
  command.option("--nodes", options_.nodes, "Number of nodes").range(1, lab::kMaxNodes).show_default();
  command.option("--link", link_, "Link layer of the ports")
      .one_of({"ethernet", "eth", "roce", "infiniband", "ib"})
      .show_default();
  command.option("--foreign", foreign_, "Nodes with virtio-net and Soft-RoCE instead of our adapter")
      .value_name("NODE,...")
      .comma_separated();
}

lab::LabOptions LabArguments::resolve() const {
  if (kind_ != "vm") throw std::runtime_error("this version has no host nodes; use --kind vm");
  if (link_ == "infiniband" || link_ == "ib") {
    throw std::runtime_error("this version has no InfiniBand links; use --link ethernet");
  }
  lab::LabOptions options = options_;
  options.memory_mib = lab::parse_memory_mib(memory_);
  for (const std::string& node : foreign_) options.foreign.insert(lab::parse_node(node, options.nodes));
  return options;
}

}  // namespace hicain::cli
