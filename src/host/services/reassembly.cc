#include "host/services/reassembly.h"

#include "wire/rmpp.h"

namespace hicain::host::services {

using namespace wire;

Mad make_rmpp_ack(const Mad& message, uint32_t segment, uint32_t window_last) {
  Mad ack;
  std::copy_n(message.bytes.begin(), rmpp::data_offset(message.mad_class()), ack.bytes.begin());
  ack.set(mad::kIsResponse, !message.is_response());
  ack.set(rmpp::kType, rmpp::kAck);
  ack.set(rmpp::kIsFirst, false);
  ack.set(rmpp::kIsLast, false);
  ack.set(rmpp::kSegment, segment);
  ack.set(rmpp::kWindowLast, window_last);
  return ack;
}

Mad make_rmpp_stop(const Mad& segment) {
  constexpr uint8_t kResourcesExhausted = 1;
  Mad stop = make_rmpp_ack(segment, 0, 0);
  stop.set(rmpp::kType, rmpp::kStop);
  stop.set(rmpp::kStatus, kResourcesExhausted);
  return stop;
}

std::optional<Mad> Reassembly::add(const Mad& segment) {
  const auto number = segment.get<uint32_t>(rmpp::kSegment);
  if (segment.get<bool>(rmpp::kIsFirst) != (number == 1)) return std::nullopt;
  // The sender has gone back to the last ACK that it saw.
  if (number <= received_) return make_rmpp_ack(segment, received_, window_last_);
  if (complete_ || number != received_ + 1) return std::nullopt;

  ++received_;
  complete_ = segment.get<bool>(rmpp::kIsLast);
  const size_t data = rmpp::data_offset(segment.mad_class());
  const size_t length = complete_ ? segment.get(rmpp::kPayloadLength) : rmpp::kPayloadSize;
  const size_t end = std::clamp(rmpp::kPayloadOffset + length, data, kMadSize);
  bytes_.insert(bytes_.end(), segment.bytes.begin() + (number == 1 ? 0 : data), segment.bytes.begin() + end);
  if (!complete_ && received_ < window_last_) return std::nullopt;
  if (!complete_) window_last_ += kWindow;
  return make_rmpp_ack(segment, received_, window_last_);
}

std::optional<Bytes> Reassembly::take() {
  if (!complete_ || bytes_.empty()) return std::nullopt;
  return std::exchange(bytes_, {});
}

}  // namespace hicain::host::services
