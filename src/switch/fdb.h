// The forwarding database: on which port each address of each VLAN was last heard.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "base/time.h"
#include "switch/counters.h"
#include "wire/ethernet.h"

namespace hicain::switching {

// Entries age when they are looked at, so an idle switch needs no timer.
class Fdb {
 public:
  static constexpr Duration kAgeingTime = std::chrono::seconds(300);
  // The limit is for each port, so that no node can crowd out the others and have their frames flooded.
  static constexpr size_t kEntriesPerPort = 4096;

  struct Entry {
    uint16_t vlan = 0;
    wire::Mac mac{};
    PortId port = 0;
    Time last_seen;
  };

  void resize(size_t ports) { entries_of_port_.resize(ports); }

  // False if the port has all the entries that it may.
  bool learn(uint16_t vlan, const wire::Mac& mac, PortId port, Time now);
  [[nodiscard]] std::optional<PortId> find(uint16_t vlan, const wire::Mac& mac, Time now) const;
  void forget(PortId port);
  [[nodiscard]] std::vector<Entry> list(Time now) const;

 private:
  using Item = std::pair<const uint64_t, Entry>;

  bool make_room(PortId port, Time now);

  std::unordered_map<uint64_t, Entry> entries_;
  // Frames come in runs. Both are null after any entry has been erased.
  Item* last_learned_ = nullptr;
  mutable const Item* last_found_ = nullptr;
  std::vector<size_t> entries_of_port_;
  Time next_sweep_;
};

}  // namespace hicain::switching
