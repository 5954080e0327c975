// hicain-agent: process 1 of a lab's guests, and the small helpers that the lab runs in them.
#include <sys/mount.h>
#include <sys/reboot.h>
#include <unistd.h>

#include <iostream>

#include "lab/addresses.h"
#include "lab/files.h"
#include "tools/boot.h"
#include "tools/link_follower.h"
#include "tools/queries.h"
#include "tools/server.h"
#include "tools/shares.h"

namespace hicain::agent {
namespace {

constexpr const char* kUsage = R"(usage: hicain-agent await-port DEVICE[:PORT] ADDRESS [PEER]
       hicain-agent await-state DEVICE[:PORT] state|phys_state|link_layer VALUE
       hicain-agent follow-links
       hicain-agent await-listener PORT
       hicain-agent clock
       hicain-agent owns PATH
       hicain-agent release TAG PATH
       hicain-agent abandon PATH
)";

[[noreturn]] void run_as_init() {
  mount_file_systems();
  const NodeSettings settings = read_node_settings();
  std::string problem;
  try {
    set_up_system(settings);
    set_up_network(settings);
    // After a reboot nobody else waits for the port. It stays down if the switch is away.
    lab::wait_until(std::chrono::seconds(2), [&] {
      return settings.idle || port_is_ready(settings.device(), lab::node_address(settings.node));
    });
  } catch (const std::exception& error) {
    problem = error.what();
  }
  serve(settings, problem);
}

int shut_down(int how) {
  sync();
  return reboot(how) == 0 ? 0 : 1;
}

int run_helper(const lab::Arguments& words) {
  const std::string name = std::filesystem::path(words.front()).filename();
  if (name == "reboot") return shut_down(RB_AUTOBOOT);
  if (name == "poweroff") return shut_down(RB_POWER_OFF);

  const auto is = [&](std::string_view helper, std::size_t arguments) {
    return words.size() == arguments + 2 && words[1] == helper;
  };
  if (is("await-port", 2) || is("await-port", 3)) {
    await_port(words[2], words[3]);
    std::cout << find_gid_index(words[2], words[3]).value() << '\n';
    if (words.size() > 4) run_checked({"ping", "-n", "-q", "-c1", "-i0.2", "-w30", words[4]});
    return 0;
  }
  if (is("await-state", 3)) {
    await_state(words[2], words[3], words[4]);
    return 0;
  }
  if (is("follow-links", 0)) follow_link_layers();
  if (is("await-listener", 1)) {
    await_listener(std::stoul(words[2]));
    return 0;
  }
  if (is("clock", 0)) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    const std::uint64_t cycles = __builtin_ia32_rdtsc();
    std::cout << cycles << ' ' << now / std::chrono::microseconds(1) << '\n';
    return 0;
  }
  if (is("owns", 1)) return is_guests_own(words[2]) ? 0 : 1;
  if (is("release", 2)) return release_share({.tag = words[2], .path = words[3]}) ? 0 : 1;
  if (is("abandon", 1)) return umount2(words[2].c_str(), MNT_DETACH) == 0 ? 0 : 1;
  std::cerr << kUsage;
  return 2;
}

}  // namespace
}  // namespace hicain::agent

int main(int argc, char** argv) {
  try {
    if (getpid() == 1) hicain::agent::run_as_init();
    return hicain::agent::run_helper({argv, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "hicain-agent: " << error.what() << '\n';
    return 1;
  }
}
