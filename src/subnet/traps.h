// The traps of one end port that its manager has yet to acknowledge.
#pragma once

#include <optional>
#include <vector>

#include "base/time.h"
#include "wire/subnet_attributes.h"

namespace hicain::subnet {

class Traps {
 public:
  static constexpr Duration kInterval = std::chrono::seconds(1);
  // A subnet with no manager must come to rest.
  static constexpr unsigned kAttempts = 8;

  // Replaces any trap of the same number. Those about keys go out at most once in each interval, since anyone
  // can cause them.
  void raise(const wire::Attribute& details, Time now);
  void repress(uint64_t transaction);
  // A trap that is due.
  std::optional<wire::Mad> take(Time now);
  [[nodiscard]] Time deadline() const;

 private:
  struct Entry {
    wire::Mad mad;
    unsigned attempts_left = 0;
    Time due;
  };

  std::vector<Entry> entries_;
  uint32_t transactions_ = 0;
};

}  // namespace hicain::subnet
