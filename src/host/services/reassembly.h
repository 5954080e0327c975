// Receives one long message by RMPP (section 13.6). subnet::Transfer is the other end.
#pragma once

#include <optional>

#include "host/services/local_port.h"
#include "wire/mad.h"

namespace hicain::host::services {

// An ACK of the transfer that `message` is part of.
wire::Mad make_rmpp_ack(const wire::Mad& message, uint32_t segment, uint32_t window_last);

// Ends the transfer for want of room.
wire::Mad make_rmpp_stop(const wire::Mad& segment);

class Reassembly {
 public:
  // Returns the ACK to send, if one is due.
  std::optional<wire::Mad> add(const wire::Mad& segment);
  // Once: the first segment's headers, and the data of all.
  std::optional<Bytes> take();
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  [[nodiscard]] bool is_complete() const { return complete_; }

 private:
  static constexpr uint32_t kWindow = 64;

  Bytes bytes_;
  uint32_t received_ = 0;
  uint32_t window_last_ = 1;
  bool complete_ = false;
};

}  // namespace hicain::host::services
