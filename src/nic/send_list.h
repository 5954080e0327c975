// The send requests that a queue pair has fetched and not yet completed, and the pool that they come from.
#pragma once

#include <list>

#include "nic/rings.h"
#include "wire/ids.h"

namespace hicain::nic {

struct SendInFlight {
  SendRequest request;
  uint32_t length;
  wire::Psn first_psn;
  uint32_t packets;  // the PSNs that it takes; none for a local operation
  bool started;
  hicain_wc_status status;

  [[nodiscard]] wire::Psn end_psn() const { return first_psn + packets; }
};

using SendList = std::list<SendInFlight>;

// Entries move between lists and are never freed, so a busy adapter does not allocate.
class SendPool {
 public:
  // Bounds the adapter's memory. Past it, a queue pair has one request in flight at a time.
  [[nodiscard]] bool exhausted() const { return spare_.empty() && made_ >= kLimit; }

  SendList::iterator append_to(SendList& list) {
    if (spare_.empty()) {
      spare_.emplace_back();
      ++made_;
    }
    const auto entry = spare_.begin();
    list.splice(list.end(), spare_, entry);
    return entry;
  }

  void release(SendList& list, SendList::iterator entry) { spare_.splice(spare_.begin(), list, entry); }
  void release_all(SendList& list) { spare_.splice(spare_.begin(), list); }

 private:
  static constexpr size_t kLimit = 32768;

  SendList spare_;
  size_t made_ = 0;
};

}  // namespace hicain::nic
