#include "subnet/traps.h"

#include <algorithm>

namespace hicain::subnet {

using namespace wire;

void Traps::raise(const Attribute& details, Time now) {
  const auto trap = details.get(notice::kTrap);
  auto entry =
      std::ranges::find(entries_, trap, [](const Entry& old) { return old.mad.data().get(notice::kTrap); });
  if (entry == entries_.end()) entry = entries_.insert(entry, {.due = now});

  Attribute merged = details;
  if (trap == notice::kLocalChange && entry->attempts_left != 0 &&
      entry->mad.data().get<bool>(notice::kOtherChanges)) {
    merged.set(notice::kOtherChanges, true);
    merged.set(notice::kDescriptionChanged, true);
  }
  entry->mad = Mad::request(MadClass::kSubnet, Method::kTrap, notice::kId);
  entry->mad.set(mad::kTransaction, ++transactions_);
  entry->mad.fill(mad::kData, merged.bytes);
  entry->attempts_left = kAttempts;
  if (trap < notice::kBadMkey) entry->due = now;
}

void Traps::repress(uint64_t transaction) {
  for (Entry& entry : entries_) {
    // Linux's ib_umad puts its own number in the upper half of what it sends.
    if (entry.mad.get<uint32_t>(mad::kTransaction) == static_cast<uint32_t>(transaction))
      entry.attempts_left = 0;
  }
}

std::optional<Mad> Traps::take(Time now) {
  for (Entry& entry : entries_) {
    if (entry.attempts_left == 0 || now < entry.due) continue;
    --entry.attempts_left;
    entry.due = now + kInterval;
    return entry.mad;
  }
  return std::nullopt;
}

Time Traps::deadline() const {
  Time first = kNever;
  for (const Entry& entry : entries_) {
    if (entry.attempts_left != 0) first = std::min(first, entry.due);
  }
  return first;
}

}  // namespace hicain::subnet
