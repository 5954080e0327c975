// Reads GIDs, port states and listeners from sysfs and procfs.
#include "tools/queries.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <net/if_arp.h>

#include <algorithm>
#include <sstream>

#include "lab/files.h"
#include "lab/process.h"
#include "tools/interfaces.h"

namespace hicain::agent {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

fs::path port_directory(const std::string& device) {
  const size_t colon = device.find(':');
  const std::string port = colon == std::string::npos ? "1" : device.substr(colon + 1);
  return fs::path("/sys/class/infiniband") / device.substr(0, colon) / "ports" / port;
}

bool is_infiniband(const std::string& device) {
  return lab::read_text(port_directory(device) / "link_layer") == "InfiniBand";
}

bool ipoib_runs_with(const std::string& address) {
  return std::ranges::any_of(ipv4_addresses(), [&](const Address& each) {
    return each.address == address && each.running &&
           lab::read_text(fs::path("/sys/class/net") / each.interface / "type") ==
               std::to_string(ARPHRD_INFINIBAND);
  });
}

std::string port_state(const std::string& device) {
  return lab::read_text(port_directory(device) / "state");
}

bool tcp_listens(unsigned port) {
  const std::string suffix = fmt::format(":{:04X}", port);
  std::istringstream table(lab::read_text("/proc/net/tcp") + '\n' + lab::read_text("/proc/net/tcp6"));
  for (std::string line; std::getline(table, line);) {
    std::string slot;
    std::string local;
    std::string remote;
    std::string state;
    std::istringstream(line) >> slot >> local >> remote >> state;
    if (state == "0A" && local.ends_with(suffix)) return true;
  }
  return false;
}

bool rdma_cm_listens(unsigned port) {
  const std::string table =
      lab::run_captured({"rdma", "resource", "show", "cm_id", "state", "LISTEN"}, lab::CaptureErrors::kYes)
          .output;
  return (table + ' ').find(fmt::format(":{} ", port)) != std::string::npos;
}

}  // namespace

std::optional<unsigned> find_gid_index(const std::string& device, const std::string& address) {
  if (is_infiniband(device)) return 0;
  const std::uint32_t ipv4 = ntohl(inet_addr(address.c_str()));
  const std::string wanted =
      fmt::format("0000:0000:0000:0000:0000:ffff:{:04x}:{:04x}", ipv4 >> 16, ipv4 & 0xffff);
  const fs::path port = port_directory(device);
  // Linux fills the lowest free entry, and every command pays for this search.
  constexpr unsigned kEntriesSearched = 64;
  for (unsigned index = 0; index < kEntriesSearched; ++index) {
    const std::string entry = std::to_string(index);
    if (lab::read_text(port / "gids" / entry) == wanted &&
        lab::read_text(port / "gid_attrs/types" / entry) == "RoCE v2") {
      return index;
    }
  }
  return std::nullopt;
}

bool port_is_ready(const std::string& device, const std::string& address) {
  if (!port_state(device).ends_with(" ACTIVE")) return false;
  return is_infiniband(device) ? ipoib_runs_with(address) : find_gid_index(device, address).has_value();
}

void await_port(const std::string& device, const std::string& address) {
  if (lab::wait_until(kPatience, [&] { return port_is_ready(device, address); })) return;
  const std::string state = port_state(device);
  if (state.empty()) throw std::runtime_error("there is no RDMA device " + device);
  throw std::runtime_error(
      fmt::format("{} has no active port with the address {}; its state is {}", device, address, state));
}

void await_state(const std::string& device, const std::string& file, const std::string& value) {
  std::string text;
  if (lab::wait_until(
          kPatience, [&] { return (text = lab::read_text(port_directory(device) / file)).ends_with(value); }))
    return;
  if (text.empty()) throw std::runtime_error(fmt::format("there is no RDMA port {} with a {}", device, file));
  throw std::runtime_error(fmt::format("the {} of {} is {}, not {}", file, device, text, value));
}

void await_listener(unsigned port) {
  // Most servers use TCP, and asking about rdma_cm costs a process.
  unsigned round = 0;
  if (!lab::wait_until(kPatience,
                       [&] { return tcp_listens(port) || (++round % 4 == 0 && rdma_cm_listens(port)); })) {
    throw std::runtime_error(fmt::format("nothing listens on port {}", port));
  }
}

}  // namespace hicain::agent
