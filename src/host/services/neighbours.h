// A port's table of neighbours, on either link layer: it asks for link addresses, and answers for its own.
#pragma once

#include <map>

#include "host/services/discovery.h"

namespace hicain::host::services {

struct Neighbour {
  LinkAddress link;
  Peer peer;  // On InfiniBand, where its packet came from.
};

class Neighbours {
 public:
  static constexpr size_t kMaxEntries = 4096;

  using Found = std::function<void(const std::optional<Neighbour>&)>;
  // Sends the message from one of our addresses, having added that one's link address. `to` is null for a
  // request.
  using Sender = std::function<void(const IpAddress& from, Discovery message, const Peer* to)>;

  Neighbours(const LocalPort& local, Sender sender) : local_(local), sender_(std::move(sender)) {}

  [[nodiscard]] std::optional<Neighbour> find(const IpAddress& from, const wire::Gid& ip) const;
  // `found` is called at once if the answer is known. The asking stops when nobody wants the answer.
  void resolve(const IpAddress& from, const wire::Gid& ip, Duration timeout, Found found,
               std::function<bool()> is_wanted = nullptr);
  void on_message(const Discovery& message, uint16_t vlan, const Peer& sender, bool may_answer);
  void forget() { known_.clear(); }

 private:
  using Key = std::pair<uint16_t, wire::Gid>;  // the VLAN first

  struct Known {
    Neighbour neighbour;
    Time expiry;
  };
  struct Waiter {
    Found found;
    std::function<bool()> is_wanted;
  };
  struct Search {
    Search(const IpAddress& source, Agenda& agenda) : from(source), alarm(agenda) {}

    IpAddress from;
    Alarm alarm;
    std::multimap<Time, Waiter> waiters;  // by when they give up
  };

  void ask(const Key& key);

  const LocalPort& local_;
  Sender sender_;
  std::map<Key, Known> known_;
  std::map<Key, Search> searches_;
};

}  // namespace hicain::host::services
