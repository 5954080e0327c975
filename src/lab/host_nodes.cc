// Chooses the tier, and prepares what the daemon and the nodes' programs will need in it.
#include "lab/host_nodes.h"

#include <sys/un.h>

#include <random>

#include "lab/addresses.h"
#include "lab/network_table.h"
#include "lab/node_identity.h"
#include "lab/node_ports.h"
#include "lab/sockets.h"

namespace hicain::lab {
namespace {

// Of the second byte. Those below are left to the machine, which has its resolver and the like there.
constexpr unsigned kFirstLoopbackRange = 32;
constexpr unsigned kLoopbackRanges = 223;

// An abstract socket's name is shared by just those who share the loopback interface, whoever they are, and
// is given up however its holder ends.
unsigned claim_loopback_range(runtime::Fd& claim) {
  claim = runtime::Fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // From a random one, so that a lab seldom meets the lingering connections of the one before.
  const unsigned start = std::random_device{}() % kLoopbackRanges;
  for (unsigned step = 0; step < kLoopbackRanges; ++step) {
    const unsigned range = kFirstLoopbackRange + (start + step) % kLoopbackRanges;
    sockaddr_un name{.sun_family = AF_UNIX};
    const size_t length =
        fmt::format("hicain-127.{}", range).copy(name.sun_path + 1, sizeof name.sun_path - 1);
    const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + length;
    if (bind(claim.get(), reinterpret_cast<const sockaddr*>(&name), size) == 0) return range;
    if (errno != EADDRINUSE) throw_errno("cannot claim a range of loopback addresses");
  }
  throw std::runtime_error(fmt::format(
      "{} labs of the plain tier run on this machine, which is the most; stop one", kLoopbackRanges));
}

}  // namespace

HostNodes::HostNodes(const LabDir& dir, const LabOptions& options) {
  const std::vector<unsigned> nodes = host_nodes_of(options.topology);
  write_host_table(dir, options.topology.nodes.size());
  for (const unsigned node : nodes) std::filesystem::create_directory(dir.node(node));
  write_identity(dir, nodes.front());  // The isolated tier is tried on it.
  tier_reason_ = options.tier ? "it was asked for" : "this machine allows namespaces and taps";
  if (options.tier != Tier::kPlain) {
    try {
      namespaces_.emplace(dir, nodes);
    } catch (const std::exception& error) {
      if (options.tier) {
        throw std::runtime_error(
            fmt::format("the isolated tier does not work here: {}; use --tier plain", error.what()));
      }
      tier_reason_ = error.what();
    }
  }
  NetworkTable::create(dir, options.topology, namespaces_ ? 0 : claim_loopback_range(loopback_claim_));
}

void HostNodes::watch(Poller& poller) {
  if (namespaces_) namespaces_->watch(poller);
}

void HostNodes::describe(LabState& state) const {
  state.tier = tier_name(namespaces_ ? Tier::kIsolated : Tier::kPlain);
  state.tier_reason = tier_reason_;
}

}  // namespace hicain::lab
