// When the manager is in charge, and what it does with what it hears.
#include "subnet/manager.h"

#include <algorithm>

#include "subnet/routing.h"

namespace hicain::subnet {

using namespace wire;

class Manager::Listener final : public ControlPort::Listener {
 public:
  Listener(Manager& manager, size_t index) : manager_(manager), index_(index) {}

  void on_link(PortNumber port) override { manager_.on_link({index_, port}); }
  void on_datagram(PortNumber port, const Datagram& datagram) override {
    manager_.on_datagram({index_, port}, datagram);
  }

 private:
  Manager& manager_;
  size_t index_;
};

Manager::Manager(ManagerSettings settings) : settings_(std::move(settings)), taken_lids_(kFirstSwitchLid) {
  administrator_.emplace(topology_, settings_);
}

Manager::~Manager() {
  disable();
}

void Manager::add_switch(ControlPort& control) {
  const size_t index = topology_.switches.size();
  topology_.switches.push_back({.control = &control, .root = index});
  listeners_.push_back(std::make_unique<Listener>(*this, index));
  if (state_ == ManagerState::kMaster) watch(index);
}

void Manager::watch(size_t index) {
  ControlPort& control = *topology_.switches[index].control;
  control.set_listener(listeners_[index].get());
  for (unsigned port = 1; port <= control.agent().identity().ports; ++port)
    on_link({index, static_cast<PortNumber>(port)});
  has_news_ = needs_sweep_ = true;
}

void Manager::enable() {
  if (state_ == ManagerState::kMaster) return;
  state_ = ManagerState::kMaster;
  successor_ = {};
  has_swept_ = false;
  administrator_.emplace(topology_, settings_);
  for (size_t index = 0; index < topology_.switches.size(); ++index) watch(index);
}

void Manager::stop(ManagerState state) {
  state_ = state;
  for (const ManagedSwitch& each : topology_.switches) each.control->set_listener(nullptr);
  administrator_.reset();
  neighbours_.clear();
  topology_.ports.clear();
}

void Manager::stand_down(Lid successor) {
  successor_ = successor;
  stop(ManagerState::kStoodDown);
}

Manager::Outcome Manager::poll(Time now) {
  if (state_ != ManagerState::kMaster) return {};
  if (!std::exchange(has_news_, false) && now < deadline_) return {.deadline = deadline_};

  // Before it takes over it hears from every port, one of which may be running a manager.
  const auto is_prompt = [](const auto& entry) { return entry.second.is_prompt(); };
  const auto ask = [&] {
    for (auto& [at, neighbour] : neighbours_) {
      if (const auto request = neighbour.take_request(now, transactions_)) {
        topology_.switches[at.index].control->send(at.port, Datagram::smp(*request));
        ++topology_.activity;
      }
    }
  };
  ask();
  if (needs_sweep_ && (has_swept_ || std::ranges::none_of(neighbours_, is_prompt))) {
    sweep(now);
    ask();
  }
  administrator_->poll(now);

  deadline_ = administrator_->deadline();
  for (const auto& [at, neighbour] : neighbours_) deadline_ = std::min(deadline_, neighbour.deadline());
  return {.worked = true, .deadline = deadline_};
}

bool Manager::settled() const {
  return state_ != ManagerState::kMaster ||
         (!needs_sweep_ &&
          std::ranges::none_of(neighbours_, [](const auto& entry) { return entry.second.is_prompt(); }));
}

std::vector<EndPort> Manager::ports() const {
  std::vector<EndPort> adapters;
  for (const auto& [at, port] : topology_.ports) {
    if (at.port != 0) adapters.push_back(port);
  }
  return adapters;
}

void Manager::pin_route(size_t switch_index, Lid lid, PortNumber port) {
  topology_.switches[switch_index].pinned[lid] = port;
  write_pinned(topology_.switches[switch_index]);
}

void Manager::unpin_route(size_t switch_index, Lid lid) {
  topology_.switches[switch_index].pinned.erase(lid);
  has_news_ = needs_sweep_ = true;
}

void Manager::on_link(SwitchPort at) {
  has_news_ = true;
  if (neighbours_.erase(at) != 0) needs_sweep_ = true;
  topology_.ports.erase(at);
  administrator_->forget(at);
  if (topology_.switches[at.index].control->agent().port(at.port).state != PortState::kDown)
    neighbours_.emplace(at, at);
}

void Manager::on_datagram(SwitchPort at, const Datagram& datagram) {
  const auto found = neighbours_.find(at);
  if (found == neighbours_.end()) return;
  has_news_ = true;
  if (datagram.mad.mad_class() == MadClass::kDirectedRoute) return on_response(found->second, datagram.mad);
  if (datagram.mad.is_smp()) return on_smp(found->second, datagram);
  // The cable says who is asking, whatever LID the packet claims.
  const auto requester = topology_.ports.find(at);
  if (requester != topology_.ports.end()) administrator_->receive(requester->second, datagram);
}

void Manager::on_response(Neighbour& neighbour, const Mad& response) {
  if (!neighbour.on_response(response)) return;
  const EndPort& port = neighbour.port();
  if ((port.port_info.get(port_info::kCapabilities) & port_info::kIsSm) != 0) {
    return stand_down(port.port_info.get<Lid>(port_info::kLid));
  }
  if (neighbour.step() == Neighbour::Step::kKnown) needs_sweep_ = true;
  if (const auto listed = topology_.ports.find(port.at); listed != topology_.ports.end())
    listed->second = port;
}

// A trap, or a query of SMInfo.
void Manager::on_smp(Neighbour& neighbour, Datagram datagram) {
  Mad& message = datagram.mad;
  const Attribute details = message.data();
  const bool is_trap = message.method() == Method::kTrap;
  if (is_trap) {
    message.set(mad::kMethod, Method::kTrapRepress);
  } else {
    message.respond(message.method() == Method::kGet ? MadStatus::kOk : MadStatus::kUnsupportedAttribute);
    message.fill(mad::kData, topology_.sm_info().bytes);
  }
  datagram.turn_round();
  const SwitchPort at = neighbour.port().at;
  topology_.switches[at.index].control->send(at.port, datagram);

  if (!is_trap || details.get(notice::kTrap) != notice::kLocalChange || neighbour.is_switch()) return;
  if ((details.get(notice::kCapabilities) & port_info::kIsSm) != 0)
    return stand_down(details.get<Lid>(notice::kChangedLid));
  neighbour.refresh();
}

}  // namespace hicain::subnet
