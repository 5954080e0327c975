// A running capture: streams the frames of some ports to one client, as pcapng.
#pragma once

#include "fabric/filter.h"
#include "fabric/pcapng.h"
#include "runtime/event_loop.h"
#include "switch/switch.h"

namespace hicain::fabric {

struct CaptureRequest {
  std::vector<switching::PortId> ports;  // No port twice.
  Filter filter;
  uint64_t count = UINT64_MAX;
};

// A slow reader slows the frames that it has asked for, so that it misses none. One that takes nothing
// for a second misses frames until it reads again. It ends the capture by shutting down its own writing.
class Capture final : public switching::Monitor {
 public:
  // `reply` goes ahead of the first block.
  Capture(CaptureRequest request, std::string_view reply, runtime::Fd socket, switching::Switch& source,
          runtime::EventLoop& loop);
  ~Capture() override;

  [[nodiscard]] bool finished() const { return !socket_; }

  [[nodiscard]] bool holds_up(const switching::Path& path, const Frame& frame) const override;
  void record(const switching::Path& path, const Frame& frame) override;
  void flush() override;

 private:
  struct Sighting {
    uint32_t interface;
    pcapng::Direction direction;
  };

  [[nodiscard]] std::optional<Sighting> select(const switching::Path& path, const Frame& frame) const;
  [[nodiscard]] bool full() const;
  void on_ready(uint32_t events);
  void end_recording();
  bool transmit();
  void close();

  switching::Switch& switch_;
  std::vector<std::optional<uint32_t>> interface_of_port_;
  Filter filter_;
  uint64_t wanted_;  // Frames still to record.
  uint64_t missed_ = 0;
  pcapng::Bytes buffer_;
  size_t sent_ = 0;
  bool recording_ = true;
  bool blocked_ = false;
  bool stalled_ = false;
  runtime::Fd socket_;
  runtime::Watch watch_;
  runtime::Timer stall_timer_;
};

}  // namespace hicain::fabric
