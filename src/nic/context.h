// What the queue pairs of one adapter share.
#pragma once

#include <vector>

#include "base/time.h"
#include "nic/buffer.h"
#include "nic/completion_queue.h"
#include "nic/counters.h"
#include "nic/keys.h"
#include "nic/object_table.h"
#include "nic/port.h"
#include "nic/receive_queue.h"
#include "nic/scheduler.h"
#include "nic/send_list.h"

namespace hicain::nic {

struct AddressHandle {
  Path path;
  uint32_t pd = 0;
};

struct Context {
  Context(Cable& cable, Memory& application_memory, Counters& port_counters, EventSink& sink)
      : memory(application_memory),
        events(sink),
        counters(port_counters),
        port(cable, memory, counters),
        keys(memory, extents) {}

  Memory& memory;
  EventSink& events;
  Counters& counters;
  Time now;
  ExtentBudget extents;
  Port port;
  KeyTable keys;
  Scheduler scheduler;
  SendPool sends;
  ObjectTable<CompletionQueue, HICAIN_MAX_CQ> cqs;
  ObjectTable<ReceiveQueue, HICAIN_MAX_SRQ> srqs;
  ObjectTable<AddressHandle, HICAIN_MAX_AH> ahs;

  // Left for the end of the batch.
  std::vector<CompletionQueue*> unpublished;
  std::vector<wire::Qpn> lost_completions;  // their CQ had overrun
};

}  // namespace hicain::nic
