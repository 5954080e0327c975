// A receive queue, a queue pair's own or shared.
#pragma once

#include <memory>
#include <optional>

#include "nic/completion_queue.h"
#include "nic/rings.h"

namespace hicain::nic {

struct ReceiveQueue {
  std::unique_ptr<RecvRing> ring;
  uint32_t pd = 0;

  // The rest is a shared queue's.
  std::optional<uint32_t> srqn;
  uint32_t limit = 0;  // an event is due when fewer requests than this are left
  bool broken = false;
  uint32_t users = 0;
  uint32_t in_progress = 0;  // requests that were fetched and are not yet complete

  // An XRC queue's.
  std::optional<uint32_t> xrcd;
  CompletionQueue* cq = nullptr;
};

}  // namespace hicain::nic
