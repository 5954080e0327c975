// The management socket: its connections, their limits, and the captures that they start.
#pragma once

#include <list>

#include "fabric/capture.h"
#include "fabric/fabric.h"

namespace hicain::fabric {

// It shares the forwarding thread, so it never waits for a client.
class Server {
 public:
  explicit Server(Fabric& fabric) : fabric_(fabric) {}

  Result<> listen(const RunDir& dir);

 private:
  struct Connection {
    Connection(runtime::EventLoop& loop, std::function<void(Connection&)> expire)
        : idle_timer(loop, [this, handler = std::move(expire)] { handler(*this); }) {}

    runtime::Fd socket;
    runtime::Watch watch;
    runtime::Timer idle_timer;
    std::string input;
    std::vector<runtime::Fd> fds;
    std::string output;
  };

  void accept_clients();
  bool serve(Connection& connection);
  static bool receive(Connection& connection);
  bool answer(Connection& connection);
  void close(const Connection& connection);

  Fabric& fabric_;
  std::optional<runtime::Listener> listener_;
  std::list<Connection> connections_;
  std::list<Capture> captures_;
};

}  // namespace hicain::fabric
