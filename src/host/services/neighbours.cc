#include "host/services/neighbours.h"

namespace hicain::host::services {

using namespace std::chrono_literals;

namespace {

constexpr Duration kInterval = 200ms;
constexpr Duration kLifetime = 30s;

}  // namespace

std::optional<Neighbour> Neighbours::find(const IpAddress& from, const wire::Gid& ip) const {
  const auto entry = known_.find({from.vlan, ip});
  if (entry == known_.end() || entry->second.expiry <= local_.agenda.now()) return std::nullopt;
  return entry->second.neighbour;
}

void Neighbours::resolve(const IpAddress& from, const wire::Gid& ip, Duration timeout, Found found,
                         std::function<bool()> is_wanted) {
  if (const auto neighbour = find(from, ip)) return found(neighbour);
  if (searches_.size() == kMaxEntries || from.ip.is_ipv4() != ip.is_ipv4()) return found(std::nullopt);
  const auto [search, is_new] = searches_.try_emplace({from.vlan, ip}, from, local_.agenda);
  search->second.waiters.emplace(local_.agenda.now() + std::max(timeout, kInterval),
                                 Waiter{std::move(found), std::move(is_wanted)});
  if (is_new) ask(search->first);
}

void Neighbours::ask(const Key& key) {
  Search& search = searches_.at(key);
  sender_(search.from, {.is_request = true, .sender = search.from.ip, .target = key.second}, nullptr);
  search.alarm.start(kInterval, [this, key, &waiters = search.waiters] {
    std::erase_if(waiters,
                  [](const auto& entry) { return entry.second.is_wanted && !entry.second.is_wanted(); });
    std::vector<Found> late;
    while (!waiters.empty() && waiters.begin()->first <= local_.agenda.now()) {
      late.push_back(std::move(waiters.extract(waiters.begin()).mapped().found));
    }
    if (waiters.empty()) {
      searches_.erase(key);
    } else {
      ask(key);
    }
    for (const Found& found : late) found(std::nullopt);
  });
}

void Neighbours::on_message(const Discovery& message, uint16_t vlan, const Peer& sender, bool may_answer) {
  const IpAddress* own = local_.find(message.target, vlan);
  if (own && message.is_request && may_answer) {
    sender_(*own, {.sender = own->ip, .target = message.sender, .target_link = message.sender_link}, &sender);
  }
  // What others say among themselves only keeps our entries true.
  const Key key{vlan, message.sender};
  if (!own && !known_.contains(key) && !searches_.contains(key)) return;
  if (known_.size() == kMaxEntries) known_.clear();
  const Neighbour neighbour{message.sender_link, sender};
  known_[key] = {neighbour, local_.agenda.now() + kLifetime};
  if (const auto search = searches_.extract(key)) {
    for (const auto& [deadline, waiter] : search.mapped().waiters) waiter.found(neighbour);
  }
}

}  // namespace hicain::host::services
