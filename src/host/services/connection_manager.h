// A port's communication manager: it finds the connection that each message is for, and admits new ones.
#pragma once

#include <map>

#include "host/services/connection.h"
#include "host/services/mad_agent.h"

namespace hicain::host::services {

wire::Mad make_cm_message(wire::cm::Id kind, uint64_t transaction, uint32_t local_id, uint32_t remote_id);

class ConnectionManager {
 public:
  // It adopts the connection, or rejects it, or does neither so that the peer asks again later. It returns
  // false if nobody listens for the service.
  using Listener = std::function<bool(Connection& connection, const wire::Mad& request)>;

  ConnectionManager(MadPort& port, Listener listener);

  Connection& create(const Route& route);
  // Offers again the requests that have come a moment too soon.
  void on_new_listener();

 private:
  friend class Connection;

  // The peer's GUID, and its ID or queue pair. A query for a datagram service has no GUID, and gives its
  // address.
  using Remote = std::pair<uint64_t, uint32_t>;

  void send(const Peer& peer, const wire::Mad& message);
  void on_datagram(const Datagram& datagram);
  void on_request(const Peer& sender, const wire::Mad& request);
  void hold(Connection& connection, const wire::Mad& request);
  [[nodiscard]] Connection* addressee(const wire::Mad& message) const;
  // Returns the reason to reject the request, or 0.
  uint16_t read_path(const wire::Mad& request, Route& route) const;

  // False if the peer's queue pair is in another connection, which is then stale and is ended.
  bool claim_remote(Connection& connection);
  void release_remote_id(const Connection& connection);
  void release_remote_qp(const Connection& connection);

  const LocalPort& local_;
  Listener listener_;
  MadAgent agent_;
  uint32_t last_id_;
  std::map<Remote, Connection*> by_remote_id_;
  std::map<Remote, Connection*> by_remote_qp_;
  std::map<uint32_t, wire::Mad> held_;  // requests, by the ID of their connection
  std::map<uint32_t, std::unique_ptr<Connection>> connections_;
};

}  // namespace hicain::host::services
