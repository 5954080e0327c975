// A completion queue: batches its entries, and stops for good when it overruns.
#pragma once

#include <memory>

#include "nic/rings.h"

namespace hicain::nic {

struct Context;

class CompletionQueue {
 public:
  CompletionQueue(Context& context, uint32_t number, std::unique_ptr<CompletionRing> ring)
      : context_(context), number_(number), ring_(std::move(ring)) {}

  // False once the queue has overrun.
  bool push(const hicain_cqe& cqe, bool solicited);
  // Shows the application what was pushed. The data that it announces must be in place.
  void publish();

  [[nodiscard]] CompletionRing& ring() const { return *ring_; }

  uint32_t users = 0;  // queue pairs and SRQs

 private:
  Context& context_;
  uint32_t number_;
  std::unique_ptr<CompletionRing> ring_;
  bool overrun_ = false;
  bool unpublished_ = false;
  bool any_solicited_ = false;
};

}  // namespace hicain::nic
