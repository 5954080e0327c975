// One end of a connection, or of a query for a datagram service, as communication management sees it
// (sections 12.9 and 12.11). The application moves its queue pair itself.
#pragma once

#include <memory>
#include <tuple>

#include "host/services/local_port.h"
#include "wire/cm.h"

namespace hicain::host::services {

class ConnectionManager;

// What one end says of itself in a REQ or a REP.
struct Terms {
  uint32_t qpn = 0;
  uint32_t psn = 0;  // the first that this end expects
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retries = 0;  // only in a REQ
  uint8_t rnr_retries = 0;
  bool flow_control = false;
  bool srq = false;
  // For enhanced connection establishment.
  uint32_t vendor = 0;
  uint32_t options = 0;

  static Terms of(const wire::Mad& message);
};

// A path, and how this port sends on it.
struct Route {
  PathRecord path;
  Peer peer;
};

class Connection {
 public:
  enum class Event : uint8_t {
    kReplied,  // by a REP or a SIDR_REP
    kEstablished,
    kRejected,
    kUnreachable,
    kDisconnected,
    kDisconnectedUnanswered,
    kTimewaitOver,
  };
  // It gets the message that caused the event, if one did. It must not abandon the connection.
  using Handler = std::function<void(Event, const wire::Mad&)>;

  // A connection that its owner lets go takes leave of its peer, and then goes by itself.
  struct Abandon {
    void operator()(Connection* connection) const { connection->abandon(); }
  };
  using Handle = std::unique_ptr<Connection, Abandon>;

  Connection(ConnectionManager& manager, uint32_t id, const Route& route);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  Handle adopt(Handler handler);
  [[nodiscard]] const Route& route() const { return route_; }
  [[nodiscard]] hicain_qp_type type() const { return type_; }
  [[nodiscard]] uint64_t service() const { return service_; }

  // These return false in the wrong state, or if the private data is too long.
  bool connect(uint64_t service, hicain_qp_type type, const Terms& terms, std::span<const uint8_t> data);
  bool accept(const Terms& terms, std::span<const uint8_t> data);
  bool accept_datagrams(uint32_t qpn, uint32_t qkey, std::span<const uint8_t> data);
  bool reject(uint16_t reason, std::span<const uint8_t> data = {});
  bool confirm();
  // For when data has arrived before the RTU. Returns 0 or an errno.
  int assume_established();
  void disconnect();

  // What to set for a queue pair to enter attr.state. Returns the mask, or 0 if it is too early or too late.
  uint32_t describe_qp(hicain_qp_attr& attr) const;

 private:
  friend class ConnectionManager;

  enum class State : uint8_t {
    kIdle,
    kReqSent,
    kReqReceived,
    kRepSent,
    kRepReceived,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kSidrSent,
    kSidrReceived,
    kAnswered,  // with a REJ or a SIDR_REP, which is sent again if the request is
  };

  // connection.cc
  [[nodiscard]] wire::Mad make(wire::cm::Id kind) const;
  [[nodiscard]] wire::Mad make_request(const Terms& terms) const;
  void add_terms(wire::Mad& message, const Terms& terms);
  bool answer_query(wire::cm::sidr_rep::Status status, uint32_t qpn, uint32_t qkey,
                    std::span<const uint8_t> data);
  void send(const wire::Mad& message) const;
  void send_until_answered(const wire::Mad& message, State state);
  void await_answer();
  void give_up();
  void enter(State state);
  void report(Event event, const wire::Mad& message = {}) const;
  void abandon();
  // Destroys the connection if nobody needs it any more.
  void settle();

  // connection_receive.cc
  void on_request(const wire::Mad& request);
  void on_repeated_request();
  void on_message(const wire::Mad& message);
  void on_reply(const wire::Mad& reply);
  void on_disconnect_request(const wire::Mad& request);
  void on_rejection(const wire::Mad& rejection);
  void ask_for_time(wire::cm::Subject subject) const;

  ConnectionManager& manager_;
  uint32_t id_;
  Route route_;
  Handler handler_;  // empty once it is abandoned
  State state_ = State::kIdle;
  hicain_qp_type type_ = HICAIN_QPT_RC;
  uint64_t service_ = 0;
  uint64_t transaction_;
  uint64_t remote_guid_ = 0;
  uint32_t remote_id_ = 0;
  Terms local_;
  Terms remote_;
  uint8_t transport_retries_ = 0;
  uint8_t ack_timeout_ = 0;

  wire::Mad last_sent_;
  Alarm alarm_;
  Duration timeout_{};
  Duration next_timeout_{};
  unsigned max_retries_ = 0;
  unsigned retries_left_ = 0;
};

// Communication management counts time in powers of two of 4.096 µs.
inline Duration cm_time(unsigned exponent) {
  return Duration(4096) * (int64_t{1} << std::min(exponent, 31U));
}
// The code nearest to the time for a packet's round trip and the responder's delay.
uint8_t ack_timeout_for(uint8_t packet_life, uint8_t ack_delay);

}  // namespace hicain::host::services
