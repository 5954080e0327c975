// A cable over a socket or a tap, for peers that know nothing of HiCAIN.
#pragma once

#include <string_view>
#include <vector>

#include "base/cable.h"

namespace hicain::link {

// The medium is one queue, so all lanes share their credit and every frame arrives in lane 0.
// Frames leave with their ICRC filled in.
class FdCable final : public Cable {
 public:
  enum class Framing : uint8_t {
    kMessages,  // A SOCK_SEQPACKET socket: one frame in each message.
    kStream,    // QEMU's stream: a 32-bit big-endian length, then the frame.
    kTap,
  };

  // `fd` is non-blocking and outlives the cable. `refused` counts the frames that it would not take.
  FdCable(int fd, Framing framing, uint64_t& refused);

  // Takes the events of an edge-triggered watch.
  void on_ready(uint32_t events);
  // How the peer broke the framing; empty while it has not.
  [[nodiscard]] std::string_view violation() const { return violation_; }

  // What the peer sent before it hung up still arrives.
  [[nodiscard]] bool up() const override { return !ended_ || !oldest_frame().empty(); }
  std::span<uint8_t> reserve(Lane lane, size_t size) override;
  void commit(Crc crc, Time due) override;
  unsigned readable_lanes() override;
  Frame peek(Lane lane) override;
  void pop(Lane lane) override;
  void flush() override;
  [[nodiscard]] bool keeps_time() const override { return false; }
  [[nodiscard]] bool keeps_lanes() const override { return false; }
  // What is not read from the socket has not been sent.
  [[nodiscard]] uint8_t obeyed_pauses() const override { return UINT8_MAX; }

 private:
  // Frames as the stream has them, whatever the framing.
  struct Buffer {
    std::vector<uint8_t> bytes;
    size_t head = 0;
    size_t tail = 0;

    [[nodiscard]] size_t room() const { return bytes.size() - tail; }
    [[nodiscard]] size_t used() const { return tail - head; }
    [[nodiscard]] uint32_t oldest_length() const;
    void compact();
  };

  [[nodiscard]] std::span<const uint8_t> oldest_frame() const;
  bool read_into(std::span<uint8_t> room, size_t& size);
  void receive_stream();
  void receive_frames();
  void transmit();

  int fd_;
  Framing framing_;
  uint64_t& refused_;
  Buffer rx_;
  Buffer tx_;
  size_t unflushed_ = 0;  // The last bytes of tx_, which may still change.
  std::vector<std::span<uint8_t>> unsealed_;
  std::span<uint8_t> reserved_;
  bool popped_ = false;
  bool readable_ = false;
  bool writable_ = true;
  bool ended_ = false;
  std::string_view violation_;
};

}  // namespace hicain::link
