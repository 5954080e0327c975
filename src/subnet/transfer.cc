#include "subnet/transfer.h"

#include <algorithm>
#include <utility>

#include "wire/rmpp.h"

namespace hicain::subnet {

using namespace wire;

Transfer::Transfer(const Datagram& response, std::vector<uint8_t> table)
    : response_(response),
      table_(std::move(table)),
      data_size_(kMadSize - rmpp::data_offset(response.mad.mad_class())),
      segments_(std::max<size_t>(1, (table_.size() + data_size_ - 1) / data_size_)) {}

uint64_t Transfer::transaction() const {
  return response_.mad.get(mad::kTransaction);
}

void Transfer::on_reply(const Mad& reply) {
  const auto segment = reply.get<uint32_t>(rmpp::kSegment);
  const auto window_last = reply.get<uint32_t>(rmpp::kWindowLast);
  if (reply.get(rmpp::kType) != rmpp::kAck || segment > segments_ || window_last < segment) {
    acknowledged_ = segments_;
    return;
  }
  if (segment < acknowledged_) return;
  if (std::exchange(acknowledged_, segment) != segment) retries_ = 0;
  sent_ = std::max(sent_, segment);
  window_last_ = std::min(window_last, segments_);
}

std::optional<Datagram> Transfer::next_segment(Time now) {
  if (now >= deadline_) {
    ++retries_;
    sent_ = acknowledged_;
    deadline_ = now + kTimeout;
  }
  if (is_over() || sent_ >= window_last_) return std::nullopt;
  deadline_ = now + kTimeout;

  const auto rest = std::span(table_).subspan(sent_++ * data_size_);
  Datagram segment = response_;
  Mad& message = segment.mad;
  std::copy_n(rest.begin(), std::min(rest.size(), data_size_), message.bytes.end() - data_size_);
  message.set(rmpp::kVersion, 1);
  message.set(rmpp::kType, rmpp::kData);
  message.set(rmpp::kResponseTime, rmpp::kNoResponseTime);
  message.set(rmpp::kIsActive, true);
  message.set(rmpp::kIsFirst, sent_ == 1);
  message.set(rmpp::kIsLast, sent_ == segments_);
  message.set(rmpp::kSegment, sent_);
  // The first segment gives the length of all, and the last its own. Each counts the header of its class.
  if (sent_ == 1 || sent_ == segments_) {
    message.set(rmpp::kPayloadLength,
                rest.size() + (segments_ - sent_ + 1) * (rmpp::kPayloadSize - data_size_));
  }
  return segment;
}

}  // namespace hicain::subnet
