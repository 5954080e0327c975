// Moves batches of frames between a descriptor and two buffers.
#include "link/fd_cable.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <utility>

#include "base/lanes.h"
#include "runtime/unix_socket.h"
#include "wire/bytes.h"
#include "wire/icrc.h"

namespace hicain::link {
namespace {

constexpr size_t kBufferSize = size_t{256} << 10;
constexpr size_t kLengthSize = sizeof(uint32_t);
// The most that QEMU or a tap sends. Frames up to this are passed on, for the switch to count as oversize.
constexpr size_t kLargestInput = 65536 + 4096;
// Each takes a system call, and other ports are waiting.
constexpr unsigned kFramesPerBatch = 64;

// recv() gives 0 both for an empty message and at the end.
bool is_drained(int socket) {
  int waiting = 0;
  return runtime::hung_up(socket) && (::ioctl(socket, FIONREAD, &waiting) != 0 || waiting == 0);
}

}  // namespace

uint32_t FdCable::Buffer::oldest_length() const {
  return wire::load_be<uint32_t>(&bytes[head]);
}

void FdCable::Buffer::compact() {
  if (head == 0) return;
  std::memmove(bytes.data(), bytes.data() + head, used());
  tail -= std::exchange(head, 0);
}

FdCable::FdCable(int fd, Framing framing, uint64_t& refused)
    : fd_(fd),
      framing_(framing),
      refused_(refused),
      rx_{.bytes = std::vector<uint8_t>(kBufferSize)},
      tx_{.bytes = std::vector<uint8_t>(kBufferSize)} {}

void FdCable::on_ready(uint32_t events) {
  if ((events & ~EPOLLOUT) != 0) readable_ = true;
  if ((events & ~EPOLLIN) != 0) {
    writable_ = true;
    transmit();
  }
}

std::span<uint8_t> FdCable::reserve(Lane /*lane*/, size_t size) {
  constexpr size_t kCredit = kLengthSize + kMaxFrameSize;
  reserved_ = {};
  if (size == 0 || size > kMaxFrameSize || !up()) return {};
  if (tx_.room() < kCredit && unflushed_ == 0) {
    // The kernel reports room only once most of its buffer is free, and a slow reader is not a stalled one.
    transmit();
    if (tx_.room() + tx_.head >= kCredit) tx_.compact();
  }
  if (tx_.room() >= kCredit) reserved_ = std::span(tx_.bytes).subspan(tx_.tail + kLengthSize, size);
  return reserved_;
}

void FdCable::commit(Crc crc, Time /*due*/) {
  const std::span<uint8_t> frame = std::exchange(reserved_, {});
  if (frame.empty()) return;
  wire::store_be<uint32_t>(&tx_.bytes[tx_.tail], frame.size());
  tx_.tail += kLengthSize + frame.size();
  unflushed_ += kLengthSize + frame.size();
  if (crc == Crc::kDeferred) unsealed_.push_back(frame);
}

unsigned FdCable::readable_lanes() {
  if (readable_ && !ended_ && !popped_ && oldest_frame().empty()) {
    rx_.compact();
    if (framing_ == Framing::kStream) {
      receive_stream();
    } else {
      receive_frames();
    }
  }
  return oldest_frame().empty() ? 0 : lane_bit(0);
}

Frame FdCable::peek(Lane lane) {
  return lane == 0 ? Frame{.bytes = oldest_frame()} : Frame{};
}

void FdCable::pop(Lane lane) {
  if (peek(lane).bytes.empty()) return;
  rx_.head += kLengthSize + rx_.oldest_length();
  popped_ = true;
}

void FdCable::flush() {
  popped_ = false;
  for (const std::span<uint8_t> frame : unsealed_) wire::seal(frame);
  unsealed_.clear();
  unflushed_ = 0;
  if (writable_) transmit();
}

std::span<const uint8_t> FdCable::oldest_frame() const {
  if (rx_.used() < kLengthSize) return {};
  const size_t length = rx_.oldest_length();
  if (length > kLargestInput || kLengthSize + length > rx_.used()) return {};
  // No bytes would mean no frame, so an empty frame is shown as one zero byte, which is as much a runt.
  if (length == 0) return std::span(rx_.bytes).subspan(rx_.head, 1);
  return std::span(rx_.bytes).subspan(rx_.head + kLengthSize, length);
}

// False if there is nothing to read, for now or for good.
bool FdCable::read_into(std::span<uint8_t> room, size_t& size) {
  ssize_t result = 0;
  // A peer that leaves frames unread causes one ECONNRESET, and what it sent is still there after that.
  do {
    result = ::read(fd_, room.data(), room.size());
  } while (result < 0 && (errno == EINTR || errno == ECONNRESET));

  if (result > 0 || (result == 0 && framing_ == Framing::kMessages && !is_drained(fd_))) {
    size = result;
    return true;
  }
  readable_ = false;
  ended_ = result == 0 || errno != EAGAIN;
  return false;
}

void FdCable::receive_stream() {
  while (oldest_frame().empty()) {
    if (rx_.used() >= kLengthSize && rx_.oldest_length() > kLargestInput) {
      violation_ = "the stream gives a frame an impossible length";
      ended_ = true;
      return;
    }
    size_t size = 0;
    if (!read_into(std::span(rx_.bytes).subspan(rx_.tail), size)) {
      if (ended_ && rx_.used() != 0) violation_ = "the stream ended inside a frame";
      return;
    }
    rx_.tail += size;
  }
}

void FdCable::receive_frames() {
  for (unsigned count = 0; count < kFramesPerBatch && rx_.room() >= kLengthSize + kLargestInput; ++count) {
    size_t size = 0;
    if (!read_into(std::span(rx_.bytes).subspan(rx_.tail + kLengthSize, kLargestInput), size)) return;
    size = std::min(size, kLargestInput);  // A tap gives the length before truncation.
    wire::store_be<uint32_t>(&rx_.bytes[rx_.tail], size);
    rx_.tail += kLengthSize + size;
  }
}

void FdCable::transmit() {
  while (tx_.used() > unflushed_) {
    const bool stream = framing_ == Framing::kStream;
    const size_t start = stream ? tx_.head : tx_.head + kLengthSize;
    const size_t size = stream ? tx_.used() - unflushed_ : tx_.oldest_length();
    const ssize_t sent = framing_ == Framing::kTap ? ::write(fd_, &tx_.bytes[start], size)
                                                   : ::send(fd_, &tx_.bytes[start], size, MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0 && errno == EAGAIN) {
      writable_ = false;
      return;
    }
    if (sent < 0 && !stream) ++refused_;
    tx_.head = start + (sent < 0 || !stream ? size : sent);
  }
  if (tx_.used() == 0 && reserved_.empty()) tx_.compact();
}

}  // namespace hicain::link
