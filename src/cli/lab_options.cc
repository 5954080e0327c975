// Declares and checks the options that describe a lab.
#include "cli/lab_options.h"

#include <stdexcept>

#include <fmt/core.h>

#include "cli/or_throw.h"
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
  add_kernel_option(command, kernel_);
  command.option("--memory", memory_, "Memory of each VM (default: 1G)").value_name("SIZE");
  command.option("--cpus", overrides_.cpus, "CPUs of each VM (default: 1)").range(1, fabric::kMaxCpus);
  command.option("--accel", accelerator_, "auto takes KVM where it works, else emulation (tcg)")
      .one_of({"auto", "kvm", "tcg"})
      .show_default();
}

void LabArguments::add_topology_options(Command command) {
  command.option("--nodes", overrides_.nodes, "Number of nodes (default: 2)").range(1, lab::kMaxVms);
  command.option("--link", link_, "ethernet (default) or infiniband").value_name("LAYER");
  command
      .option("--foreign", overrides_.foreign, "Nodes with virtio-net and Soft-RoCE instead of our adapter")
      .value_name("NODE,...")
      .comma_separated();
}

void LabArguments::add_file_argument(Command command) {
  command.option("LAB", file_, "A lab file; the options take the place of its top-level settings");
}

lab::LabOptions LabArguments::resolve() const {
  if (kind_ != "vm") throw std::runtime_error("this version has no host nodes; use --kind vm");
  if (file_ && file_->empty()) throw std::runtime_error("the name of the lab file is empty");
  fabric::Overrides overrides = overrides_;
  if (!kernel_.empty()) overrides.kernel = kernel_;
  if (link_) overrides.mode = option_value("link", fabric::parse_link_mode(*link_));
  if (memory_) overrides.memory_mib = option_value("memory", fabric::parse_memory_mib(*memory_));

  lab::LabOptions options{.topology = or_throw(fabric::read_lab_file(file_.value_or(""), overrides)),
                          .accelerator = accelerator_};
  if (options.topology.nodes.size() > lab::kMaxVms) {
    throw std::runtime_error(fmt::format("{} has {} nodes, and a lab of VMs may have {}; use fewer", *file_,
                                         options.topology.nodes.size(), lab::kMaxVms));
  }
  // The lab file that the daemon keeps must name the same kernel from any directory.
  if (std::error_code absent; std::filesystem::is_directory(kernel_, absent)) {
    options.topology.kernel = std::filesystem::absolute(kernel_);
  }
  return options;
}

}  // namespace hicain::cli
