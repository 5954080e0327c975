// Reads GIDs, port states and listeners from sysfs and procfs.
#include "lab/node_queries.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <iostream>
#include <memory>
#include <sstream>

#include "lab/errors.h"
#include "lab/files.h"

namespace hicain::lab {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

fs::path port_directory(const std::string& device, const fs::path& root = "/") {
  const size_t colon = device.find(':');
  const std::string port = colon == std::string::npos ? "1" : device.substr(colon + 1);
  return root / "sys/class/infiniband" / device.substr(0, colon) / "ports" / port;
}

bool is_infiniband(const std::string& device, const fs::path& root = "/") {
  return read_text(port_directory(device, root) / "link_layer") == "InfiniBand";
}

bool ipoib_runs_with(const std::string& address) {
  return std::ranges::any_of(ipv4_addresses(), [&](const InterfaceAddress& each) {
    return each.address == address && each.running &&
           read_text(fs::path("/sys/class/net") / each.interface / "type") ==
               std::to_string(ARPHRD_INFINIBAND);
  });
}

std::string port_state(const std::string& device) {
  return read_text(port_directory(device) / "state");
}

bool tcp_listens(unsigned port, const NodeView& node) {
  const std::string suffix = fmt::format(":{:04X}", port);
  std::istringstream table(read_text("/proc/net/tcp") + '\n' + read_text("/proc/net/tcp6"));
  for (std::string line; std::getline(table, line);) {
    std::string slot;
    std::string local;
    std::string remote;
    std::string state;
    std::istringstream(line) >> slot >> local >> remote >> state;
    if (state == "0A" && local.ends_with(suffix) && node.owns_address(local.substr(0, local.find(':'))))
      return true;
  }
  return false;
}

in_addr ipv4_of(const sockaddr* address) {
  return reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
}

void await_port(const std::string& device, const std::string& address) {
  if (wait_until(kPatience, [&] { return port_is_ready(device, address); })) return;
  const std::string state = port_state(device);
  if (state.empty()) throw std::runtime_error("there is no RDMA device " + device);
  throw std::runtime_error(
      fmt::format("{} has no active port with the address {}; its state is {}", device, address, state));
}

void await_state(const std::string& device, const std::string& file, const std::string& value) {
  std::string text;
  if (wait_until(kPatience,
                 [&] { return (text = read_text(port_directory(device) / file)).ends_with(value); }))
    return;
  if (text.empty()) throw std::runtime_error(fmt::format("there is no RDMA port {} with a {}", device, file));
  throw std::runtime_error(fmt::format("the {} of {} is {}, not {}", file, device, text, value));
}

void await_listener(const std::string& word, const NodeView& node) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), port);
  if (error != std::errc{} || end != word.data() + word.size())
    throw std::runtime_error(fmt::format("'{}' is not a port; give a number up to 65535", word));
  // Most servers use TCP, and asking about rdma_cm may cost a process.
  unsigned round = 0;
  if (!wait_until(kPatience, [&] {
        return tcp_listens(port, node) || (++round % 4 == 0 && node.rdma_cm_listens(port));
      })) {
    throw std::runtime_error(fmt::format("nothing listens on port {}", port));
  }
}

}  // namespace

std::optional<unsigned> find_gid_index(const std::string& device, const std::string& address,
                                       const fs::path& root) {
  if (is_infiniband(device, root)) return 0;
  const std::uint32_t ipv4 = ntohl(inet_addr(address.c_str()));
  const std::string wanted =
      fmt::format("0000:0000:0000:0000:0000:ffff:{:04x}:{:04x}", ipv4 >> 16, ipv4 & 0xffff);
  const fs::path port = port_directory(device, root);
  // Linux fills the lowest free entry, and every command pays for this search.
  constexpr unsigned kEntriesSearched = 64;
  for (unsigned index = 0; index < kEntriesSearched; ++index) {
    const std::string entry = std::to_string(index);
    if (read_text(port / "gids" / entry) == wanted &&
        read_text(port / "gid_attrs/types" / entry) == "RoCE v2") {
      return index;
    }
  }
  return std::nullopt;
}

bool port_is_ready(const std::string& device, const std::string& address) {
  if (!port_state(device).ends_with(" ACTIVE")) return false;
  return is_infiniband(device) ? ipoib_runs_with(address) : find_gid_index(device, address).has_value();
}

std::vector<InterfaceAddress> ipv4_addresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw_errno("cannot list the addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    addresses.push_back({.interface = entry->ifa_name,
                         .address = inet_ntoa(ipv4_of(entry->ifa_addr)),
                         .prefix = static_cast<unsigned>(std::popcount(ipv4_of(entry->ifa_netmask).s_addr)),
                         .running = (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return addresses;
}

Arguments ping_command(const std::string& address) {
  return {"ping", "-n", "-q", "-c1", "-i0.2", "-w30", address};
}

bool answer_query(const Arguments& words, const NodeView& node) {
  const auto is = [&](std::string_view query, std::size_t arguments) {
    return words.size() == arguments + 1 && words[0] == query;
  };
  if (is("await-port", 2) || is("await-port", 3)) {
    await_port(words[1], words[2]);
    std::cout << find_gid_index(words[1], words[2]).value() << '\n';
    if (words.size() > 3) node.await_answer(words[3]);
  } else if (is("await-state", 3)) {
    await_state(words[1], words[2], words[3]);
  } else if (is("await-listener", 1)) {
    await_listener(words[1], node);
  } else if (is("clock", 0)) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    const std::uint64_t cycles = __builtin_ia32_rdtsc();
    std::cout << cycles << ' ' << now / 1us << '\n';
  } else {
    return false;
  }
  return true;
}

}  // namespace hicain::lab
