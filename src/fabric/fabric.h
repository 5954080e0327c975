// A lab's switches, cables and subnet manager, and the loop that runs them.
#pragma once

#include <deque>

#include "fabric/port.h"
#include "fabric/topology.h"
#include "subnet/manager.h"

namespace hicain::fabric {

class Fabric {
 public:
  Fabric(runtime::EventLoop& loop, Topology topology);

  Result<> listen(const RunDir& dir);
  // Forwards frames and serves the event loop until one of its handlers calls stop().
  void run();
  void stop() { stopped_ = true; }

  // Changes both ends of the port's cable.
  Result<> set_mode(SwitchPort where, LinkMode mode);

  // The cabling and the link layers are current, and the other settings are those of the start.
  [[nodiscard]] const Topology& topology() const { return topology_; }
  // With every setting as it is now.
  [[nodiscard]] Topology running_topology();

  // The adapters that the built-in manager has given LIDs. None while it is not in charge.
  [[nodiscard]] std::map<SwitchPort, subnet::EndPort> managed_ports() const;

  runtime::EventLoop& loop() { return loop_; }
  switching::Switch& core(unsigned owner) { return boxes_[owner].core; }
  Port& port(SwitchPort where) { return boxes_[where.owner].ports[where.port]; }
  subnet::Manager& manager() { return manager_; }

 private:
  // A switch or a wire.
  struct Box {
    Box(const SwitchPlan& plan, unsigned index);

    switching::Switch core;
    std::deque<Port> ports;
  };

  struct Outcome {
    bool worked = false;
    Time deadline = kNever;
  };

  Outcome step(Time now);
  void survey_ports();
  void sleep(Time deadline);

  runtime::EventLoop& loop_;
  Topology topology_;
  std::deque<Box> boxes_;
  subnet::Manager manager_;
  std::vector<Port*> connected_;
  Duration epoll_interval_{};
  bool manager_stood_down_ = false;
  bool stopped_ = false;
};

// Port N is InfiniBand port N+1.
inline subnet::PortNumber to_port_number(std::optional<unsigned> port) {
  return port ? *port + 1 : subnet::kNoPort;
}

}  // namespace hicain::fabric
