// The guest's work, completion and event rings, as the adapter wants to see them.
#pragma once

#include <deque>

#include "hicain/events.h"
#include "nic/rings.h"
#include "pci/ring.h"

namespace hicain::pci {

inline constexpr RingRule kSendRule{sizeof(hicain_send_wqe), sizeof(hicain_send_wqe) + HICAIN_MAX_INLINE,
                                    HICAIN_MAX_WR};
inline constexpr RingRule kRecvRule{sizeof(hicain_recv_wqe), kSendRule.max_stride, HICAIN_MAX_WR};
inline constexpr RingRule kCompletionRule{sizeof(hicain_cqe), sizeof(hicain_cqe), HICAIN_MAX_CQE};
inline constexpr RingRule kEventRule{sizeof(hicain_event), sizeof(hicain_event), HICAIN_MAX_CQE};

template <typename Request>
class GuestWorkRing final : public nic::WorkRing<Request> {
 public:
  // A shared queue's slots are free as soon as they are fetched.
  GuestWorkRing(Ring ring, bool shared) : ring_(std::move(ring)), shared_(shared) {}

  nic::Fetched fetch(Request& request) override;
  uint32_t waiting() override { return ring_.available(UINT32_MAX).value_or(0); }
  bool want_doorbell(bool wanted) override { return ring_.want_doorbell(wanted); }
  void reset() override { ring_.rewind(); }

  hicain_status resize(Ring next) { return ring_.move_to(std::move(next), Ring::Producer::kGuest); }

 private:
  Ring ring_;
  bool shared_;
};

using GuestSendRing = GuestWorkRing<nic::SendRequest>;
using GuestRecvRing = GuestWorkRing<nic::RecvRequest>;

class GuestCompletionRing final : public nic::CompletionRing {
 public:
  explicit GuestCompletionRing(Ring ring) : ring_(std::move(ring)) {}

  bool push(const hicain_cqe& cqe) override;
  bool publish(bool any_solicited) override;

  hicain_status resize(Ring next) { return ring_.move_to(std::move(next), Ring::Producer::kDevice); }

 private:
  Ring ring_;
};

class EventQueue final : public nic::EventSink {
 public:
  void start(Ring ring) { ring_ = std::move(ring); }
  void stop();
  [[nodiscard]] bool started() const { return ring_.has_value(); }

  void post(hicain_event_type type, uint32_t object) override;
  // Moves events into the ring while it has room. Returns whether it moved any.
  bool publish();

  // Drops the waiting events of an object that is gone, so that the next owner of its number gets none.
  void forget(hicain_event_subject kind, uint32_t object);

 private:
  std::optional<Ring> ring_;
  std::deque<hicain_event> waiting_;
};

}  // namespace hicain::pci
