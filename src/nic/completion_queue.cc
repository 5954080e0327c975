#include "nic/completion_queue.h"

#include <utility>

#include "nic/context.h"

namespace hicain::nic {

bool CompletionQueue::push(const hicain_cqe& cqe, bool solicited) {
  if (overrun_) return false;
  if (!ring_->push(cqe)) {
    overrun_ = true;
    ++context_.adapter_counters().cq_overruns;
    context_.events.post(HICAIN_EVENT_CQ_ERR, number_);
    return false;
  }
  // An error counts as solicited.
  any_solicited_ |= solicited || cqe.status != HICAIN_WC_SUCCESS;
  if (!std::exchange(unpublished_, true)) context_.unpublished.push_back(this);
  return true;
}

void CompletionQueue::publish() {
  unpublished_ = false;
  if (ring_->publish(std::exchange(any_solicited_, false)))
    context_.events.post(HICAIN_EVENT_COMPLETION, number_);
}

}  // namespace hicain::nic
