// Sends one table by RMPP (section 13.6): as many segments as the receiver's window allows.
#pragma once

#include <optional>
#include <vector>

#include "base/time.h"
#include "subnet/datagram.h"

namespace hicain::subnet {

class Transfer {
 public:
  static constexpr Duration kTimeout = std::chrono::seconds(2);
  static constexpr unsigned kRetries = 3;

  // Each segment has the addresses and the headers of `response`.
  Transfer(const Datagram& response, std::vector<uint8_t> table);

  [[nodiscard]] uint64_t transaction() const;
  // An ACK, a STOP or an ABORT.
  void on_reply(const wire::Mad& reply);
  std::optional<Datagram> next_segment(Time now);
  [[nodiscard]] bool is_over() const { return acknowledged_ == segments_ || retries_ > kRetries; }
  [[nodiscard]] Time deadline() const { return deadline_; }

 private:
  Datagram response_;
  std::vector<uint8_t> table_;
  size_t data_size_;  // of a segment
  // Segments count from 1.
  uint32_t segments_;
  uint32_t sent_ = 0;
  uint32_t acknowledged_ = 0;
  uint32_t window_last_ = 1;
  unsigned retries_ = 0;
  Time deadline_ = kNever;
};

}  // namespace hicain::subnet
