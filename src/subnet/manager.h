// The built-in subnet manager. It has no port: it writes the switches' agents directly, and is woken by their
// events.
#pragma once

#include <memory>

#include "subnet/administrator.h"
#include "subnet/neighbour.h"

namespace hicain::subnet {

enum class ManagerState : uint8_t { kMaster, kDisabled, kStoodDown };

class Manager {
 public:
  struct Outcome {
    bool worked = false;  // If so, poll the switches again before sleeping.
    Time deadline = kNever;
  };

  explicit Manager(ManagerSettings settings = {});
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager();

  // Switch N has LID 0x8000 + N. It must outlive the manager.
  void add_switch(ControlPort& control);
  // Cheap when there is nothing to do.
  Outcome poll(Time now);

  // Takes over, and stands down again at once if a port still runs a manager.
  void enable();
  // Leaves every table as it is.
  void disable() { stop(ManagerState::kDisabled); }
  [[nodiscard]] ManagerState state() const { return state_; }
  // The LID of the port for whose manager it stood down.
  [[nodiscard]] wire::Lid successor() const { return successor_; }
  // Whether every port that answers has been configured.
  [[nodiscard]] bool settled() const;
  [[nodiscard]] uint64_t sweeps() const { return sweeps_; }
  // The adapters' ports that it has configured, while it is master.
  [[nodiscard]] std::vector<EndPort> ports() const;

  // An entry of a switch's table that no sweep changes. kNoPort keeps the LID out of the table.
  void pin_route(size_t switch_index, wire::Lid lid, PortNumber port);
  void unpin_route(size_t switch_index, wire::Lid lid);
  [[nodiscard]] const std::map<wire::Lid, PortNumber>& pinned_routes(size_t switch_index) const {
    return topology_.switches[switch_index].pinned;
  }

 private:
  class Listener;

  void stop(ManagerState state);
  void stand_down(wire::Lid successor);
  void watch(size_t index);
  void on_link(SwitchPort at);
  void on_datagram(SwitchPort at, const Datagram& datagram);
  void on_response(Neighbour& neighbour, const wire::Mad& response);
  void on_smp(Neighbour& neighbour, Datagram datagram);

  void sweep(Time now);
  void configure_switch(size_t index, Time now);
  void admit_switch(const EndPort& peer, Time now);
  void admit_adapter(Neighbour& neighbour, Time now);
  void activate(SwitchPort at, const wire::Attribute* pkeys, Time now);
  std::optional<wire::Lid> lid_for(uint64_t guid);
  [[nodiscard]] wire::Attribute pkeys_for(const EndPort& port) const;

  ManagerSettings settings_;
  ManagerState state_ = ManagerState::kMaster;
  wire::Lid successor_{};
  Topology topology_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::map<SwitchPort, Neighbour> neighbours_;  // One for each link that is up.
  std::optional<Administrator> administrator_;
  // A port that comes back gets its LID again.
  std::map<uint64_t, wire::Lid> lids_;
  std::vector<bool> taken_lids_;
  uint32_t transactions_ = 0;
  uint64_t sweeps_ = 0;
  bool has_news_ = false;
  bool needs_sweep_ = false;
  bool has_swept_ = false;  // Since it last took over.
  Time deadline_ = kNever;
};

}  // namespace hicain::subnet
