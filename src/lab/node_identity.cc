// Writes each host node's name, boot id and table of hosts.
#include "lab/node_identity.h"

#include <random>

#include "lab/addresses.h"
#include "lab/errors.h"
#include "lab/files.h"

namespace hicain::lab {
namespace {

namespace fs = std::filesystem;

// A version 4 UUID, as the kernel's is.
std::string random_boot_id(std::mt19937_64& random) {
  const auto bits = [&](unsigned count) { return random() >> (64 - count); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", bits(32), bits(16), bits(12), 0x8000 | bits(14),
                     bits(48));
}

void write_line(const fs::path& file, const std::string& text) {
  if (!write_text(file, text + '\n')) throw_errno("cannot write " + file.string());
}

}  // namespace

void write_identities(const LabDir& dir, const std::vector<unsigned>& host_nodes, unsigned node_count) {
  // The nodes come first, in case the machine has such a name too.
  std::string hosts;
  for (unsigned node = 1; node <= node_count; ++node)
    hosts += fmt::format("{} {}\n", node_address(node), node_name(node));
  write_line(dir.path() / "hosts", hosts + read_text("/etc/hosts"));

  std::mt19937_64 random(std::random_device{}());
  for (const unsigned node : host_nodes) {
    const fs::path root = dir.node_root(node);
    fs::create_directories(root / "etc");
    fs::create_directories(root / "proc/sys/kernel/random");
    fs::create_symlink("../../../hosts", root / "etc/hosts");
    write_line(root / "etc/hostname", node_name(node));
    fs::create_symlink("../../../etc/hostname", root / "proc/sys/kernel/hostname");
    write_line(root / "proc/sys/kernel/random/boot_id", random_boot_id(random));
  }
}

}  // namespace hicain::lab
