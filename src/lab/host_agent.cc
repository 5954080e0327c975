// Answers the queries that a guest's agent answers, from what the lab's folder says of this node.
#include "lab/host_agent.h"

#include <arpa/inet.h>

#include <iostream>

#include "lab/addresses.h"
#include "lab/files.h"
#include "lab/network_table.h"
#include "lab/node_queries.h"
#include "lab/options.h"

namespace hicain::lab {
namespace {

namespace fs = std::filesystem;

NodeView view_of_own_node() {
  const char* network_file = std::getenv(HICAIN_NETWORK_VARIABLE);
  const char* name = std::getenv(HICAIN_NODE_VARIABLE);
  if (network_file == nullptr || name == nullptr)
    throw std::runtime_error("this runs on a node; use `hicain exec NODE -- hicain-agent ...`");
  const LabDir dir(fabric::RunDir::resolve(fs::path(network_file).parent_path().parent_path()));
  const NetworkTable table(dir);
  const unsigned node = parse_node(name, table->node_count);
  const std::string loopback = fmt::format("{:08X}", htonl(hicain_loopback_address(table.get(), node, 0)));
  return {.owns_address =
              [=](const std::string& address) { return !table.is_plain() || address.ends_with(loopback); },
          .rdma_cm_listens =
              [=](unsigned port) {
                const std::string ports = '\n' + read_text(dir.node(node) / "rdma_cm_listeners") + '\n';
                return ports.find(fmt::format("\n{}\n", port)) != std::string::npos;
              },
          .await_answer =
              [=](const std::string& peer) {
                if (table.is_plain()) return;  // Its IP packets do not cross the fabric.
                const Captured ping = run_captured(ping_command(peer), CaptureErrors::kYes);
                if (ping.status != 0) throw std::runtime_error(peer + " does not answer: " + ping.output);
              }};
}

}  // namespace

int run_host_agent(const Arguments& words) {
  // `hicain exec` starts its command through this, so that the library judges it as it does all later ones.
  if (words.size() > 1 && words[0] == "start") execute({words.begin() + 1, words.end()});
  try {
    if (answer_query(words, view_of_own_node())) return 0;
    std::cerr << kQueryUsage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "hicain-agent: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace hicain::lab
