// One user of a port's management queue pairs. It sends requests again until they are answered, and carries
// long messages by RMPP.
#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <tuple>

#include "host/services/mad_port.h"
#include "host/services/reassembly.h"
#include "subnet/transfer.h"

namespace hicain::host::services {

// The requests that an agent serves.
struct Interest {
  wire::MadClass of_class{};
  uint8_t version = 0;
  uint32_t oui = 0;
  std::bitset<128> methods;

  [[nodiscard]] bool covers(const wire::Mad& request) const;
  [[nodiscard]] bool overlaps(const Interest& other) const;
};

class MadAgent {
 public:
  // Of a program's sends that wait, and apart from those of long messages that are coming in.
  static constexpr size_t kMaxTransactions = 65536;
  // Of all long messages that are coming in.
  static constexpr size_t kMaxIncomingBytes = size_t{64} << 20;

  struct Patience {
    Duration timeout{};  // With none, no response is expected.
    unsigned retries = 0;
  };
  // Gets the response, or nothing when the time is up.
  using Done = std::function<void(std::optional<Datagram>)>;

  // `handler` gets requests. Without `does_rmpp` it gets the segments of long responses too.
  MadAgent(MadPort& port, const Interest& interest, bool does_rmpp, std::function<void(Datagram)> handler);
  MadAgent(const MadAgent&) = delete;
  MadAgent& operator=(const MadAgent&) = delete;
  ~MadAgent() { port_.agents_.erase(number_); }

  static bool is_taken(const MadPort& port, const Interest& interest);
  [[nodiscard]] const Interest& interest() const { return interest_; }
  // The transaction ID of a request from this agent.
  [[nodiscard]] uint64_t transaction(uint32_t own) const { return uint64_t{number_} << 32 | own; }

  // Returns 0 or an errno.
  int send(Datagram datagram, Patience patience, Done done);
  // The request is not sent again, and nobody hears of its end.
  void cancel(const wire::Mad& request) { outgoing_.erase(key_of(request, false, nullptr)); }
  void receive(const Peer& sender, const wire::Mad& message);

 private:
  // The ID, the class, whether a response, and the peer's LID and GID. Our own requests need no peer.
  using Key = std::tuple<uint64_t, wire::MadClass, bool, uint16_t, wire::Gid>;

  struct Outgoing {
    Peer peer;
    wire::Mad message;
    Patience patience;
    Done done;
    Alarm alarm;
    std::optional<subnet::Transfer> transfer;
  };
  struct Incoming {
    Reassembly reassembly;
    Alarm alarm;
  };

  static Key key_of(const wire::Mad& message, bool is_response, const Peer* peer);
  void await_response(const Key& key);
  void send_segments(const Key& key);
  void finish(const Key& key, std::optional<Datagram> response);
  void on_segment(const Peer& sender, const wire::Mad& segment);
  void forget_incoming(const Key& key);
  void on_message(Datagram datagram);

  MadPort& port_;
  uint32_t number_;
  Interest interest_;
  bool does_rmpp_;
  std::function<void(Datagram)> handler_;
  std::map<Key, std::unique_ptr<Outgoing>> outgoing_;
  std::map<Key, std::unique_ptr<Incoming>> incoming_;
  size_t incoming_bytes_ = 0;
};

}  // namespace hicain::host::services
