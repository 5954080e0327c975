// Selects, buffers and sends the frames of a capture.
#include "fabric/capture.h"

#include <poll.h>
#include <sys/socket.h>

#include <fmt/core.h>

#include "fabric/log.h"
#include "wire/icrc.h"

namespace hicain::fabric {
namespace {

constexpr size_t kBufferSize = size_t{1} << 20;

}  // namespace

Capture::Capture(CaptureRequest request, std::string_view reply, runtime::Fd socket,
                 switching::Switch& source, runtime::EventLoop& loop)
    : switch_(source),
      interface_of_port_(source.port_count()),
      filter_(std::move(request.filter)),
      wanted_(request.count),
      buffer_(reply.begin(), reply.end()),
      socket_(std::move(socket)),
      watch_(loop.watch(socket_.get(), EPOLLOUT | EPOLLRDHUP | EPOLLET,
                        [this](uint32_t events) { on_ready(events); })),
      stall_timer_(loop, [this] {
        if (transmit()) return;
        stalled_ = true;
        log_warning("a capture's reader has stalled; it misses frames until it reads again");
      }) {
  pcapng::append_section_header(buffer_);
  uint32_t interfaces = 0;
  for (const switching::PortId port : request.ports) {
    interface_of_port_[port] = interfaces++;
    pcapng::append_ethernet_interface(buffer_, fmt::format("port{}", port));
  }
  switch_.add_monitor(*this);
  if (!watch_) close();
}

Capture::~Capture() {
  switch_.remove_monitor(*this);
  // A switch that is stopping gives the reader a moment to take the rest.
  constexpr int kLastChanceMs = 200;
  pollfd reader{.fd = socket_.get(), .events = POLLOUT};
  end_recording();
  for (int tries = 0; tries < 16 && !finished() && ::poll(&reader, 1, kLastChanceMs) > 0; ++tries) transmit();
}

bool Capture::holds_up(const switching::Path& path, const Frame& frame) const {
  return full() && !stalled_ && select(path, frame);
}

void Capture::record(const switching::Path& path, const Frame& frame) {
  const auto sighting = select(path, frame);
  if (!sighting) return;
  if (full()) {
    ++missed_;
    return;
  }
  const auto copy = pcapng::append_packet(buffer_, sighting->interface, sighting->direction,
                                          std::chrono::system_clock::now(), frame.bytes);
  if (frame.crc == Crc::kDeferred) wire::seal(copy);
  if (--wanted_ == 0) end_recording();
}

void Capture::flush() {
  if (!blocked_) transmit();
}

// A frame that crosses several of the ports is seen once: where it came in, or else where it first left.
std::optional<Capture::Sighting> Capture::select(const switching::Path& path, const Frame& frame) const {
  if (!recording_) return std::nullopt;
  std::optional<uint32_t> interface = interface_of_port_[path.ingress];
  const auto direction = interface ? pcapng::Direction::kInbound : pcapng::Direction::kOutbound;
  for (const switching::PortId egress : path.egresses) {
    if (!interface) interface = interface_of_port_[egress];
  }
  if (!interface || !filter_.matches(frame.bytes)) return std::nullopt;
  return Sighting{.interface = *interface, .direction = direction};
}

bool Capture::full() const {
  return buffer_.size() - sent_ >= kBufferSize;
}

void Capture::on_ready(uint32_t events) {
  if ((events & (EPOLLHUP | EPOLLERR)) != 0) return close();
  if ((events & EPOLLRDHUP) != 0) end_recording();
  transmit();
}

void Capture::end_recording() {
  if (std::exchange(recording_, false)) {
    pcapng::append_statistics(buffer_, std::chrono::system_clock::now(), missed_);
  }
}

// False if the reader took nothing of what there was.
bool Capture::transmit() {
  if (buffer_.empty()) return true;
  const ssize_t sent = ::send(socket_.get(), &buffer_[sent_], buffer_.size() - sent_, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) {
    close();
    return true;
  }
  if (sent > 0) {
    sent_ += sent;
    stalled_ = false;
  }
  const bool was_blocked = std::exchange(blocked_, sent_ < buffer_.size());
  if (!blocked_) {
    stall_timer_.cancel();
  } else if (sent > 0 || !was_blocked) {
    stall_timer_.start(switching::Egress::kStallTime);
  }
  if (!blocked_ || sent_ >= kBufferSize) {
    buffer_.erase(buffer_.begin(), buffer_.begin() + static_cast<ptrdiff_t>(std::exchange(sent_, 0)));
  }
  if (!recording_ && !blocked_) close();
  return sent > 0;
}

void Capture::close() {
  recording_ = false;
  buffer_ = pcapng::Bytes();
  sent_ = 0;
  stall_timer_.cancel();
  watch_ = {};
  socket_ = {};
}

}  // namespace hicain::fabric
