// A running capture: streams the frames of some ports to one client, as pcapng.
#pragma once

#include <deque>

#include "fabric/fabric.h"
#include "fabric/filter.h"
#include "fabric/pcapng.h"

namespace hicain::fabric {

struct CaptureRequest {
  std::vector<SwitchPort> ports;  // In order, and no port twice.
  Filter filter;
  std::optional<Filter> infiniband_filter;  // With none, no InfiniBand packet is wanted.
  uint64_t count = UINT64_MAX;
};

// A slow reader slows the frames that it has asked for, so that it misses none. One that takes nothing
// for a second misses frames until it reads again. It ends the capture by shutting down its own writing.
class Capture {
 public:
  // `reply` goes ahead of the first block.
  Capture(CaptureRequest request, std::string_view reply, runtime::Fd socket, Fabric& fabric);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  [[nodiscard]] bool finished() const { return !socket_; }

 private:
  // A port gets an interface for each link layer that it has during the capture.
  struct Source {
    std::string name;
    std::optional<pcapng::Interface> ethernet;
    std::optional<pcapng::Interface> infiniband;
  };

  // Watches one switch.
  class Probe final : public switching::Monitor {
   public:
    Probe(Capture& capture, switching::Switch& watched);
    ~Probe() override { switch_.remove_monitor(*this); }

    void watch(switching::PortId port, std::string name);
    [[nodiscard]] bool holds_up(const switching::Path& path, const Frame& frame) const override;
    void record(const switching::Path& path, const Frame& frame) override;
    void flush() override;

   private:
    [[nodiscard]] std::optional<switching::PortId> select(const switching::Path& path,
                                                          const Frame& frame) const;
    pcapng::Interface interface_of(switching::PortId port);

    Capture& capture_;
    switching::Switch& switch_;
    std::vector<std::optional<Source>> sources_;  // By port.
  };

  [[nodiscard]] bool full() const;
  void on_ready(uint32_t events);
  void end_recording();
  bool transmit();
  void close();

  Fabric& fabric_;
  std::deque<Probe> probes_;
  uint32_t interfaces_ = 0;
  Filter filter_;
  std::optional<Filter> infiniband_filter_;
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
