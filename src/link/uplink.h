// An adapter's cable to a switch port. It is down while no switch is there, and comes back by itself.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "link/handshake.h"
#include "link/shared_cable.h"

namespace hicain::link {

// Nothing here blocks or belongs to a thread. The link's memory comes and goes only in the loop's
// dispatch() and in prepare_sleep(), so call those between batches. A link that is replaced is down
// from one dispatch to the next.
class Uplink final : public Cable {
 public:
  Uplink(const std::filesystem::path& socket_path, runtime::EventLoop& loop);

  [[nodiscard]] bool up() const override { return cable_ && cable_->up(); }
  std::span<uint8_t> reserve(Lane lane, size_t size) override {
    return cable_ ? cable_->reserve(lane, size) : std::span<uint8_t>{};
  }
  void commit(Crc crc, Time due) override {
    if (cable_) cable_->commit(crc, due);
  }
  unsigned readable_lanes() override { return cable_ ? cable_->readable_lanes() : 0; }
  Frame peek(Lane lane) override { return cable_ ? cable_->peek(lane) : Frame{}; }
  void pop(Lane lane) override {
    if (cable_) cable_->pop(lane);
  }
  void flush() override {
    if (cable_) cable_->flush();
  }
  void announce_stall(bool stalled) override;
  [[nodiscard]] bool peer_stalled() const override { return cable_ && cable_->peer_stalled(); }
  [[nodiscard]] size_t backlog(Lane lane) const override { return cable_ ? cable_->backlog(lane) : 0; }
  void limit_backlog(size_t bytes) override {
    if (cable_) cable_->limit_backlog(bytes);
  }
  void announce_obeyed_pauses(uint8_t priorities) override {
    if (cable_) cable_->announce_obeyed_pauses(priorities);
  }

  // As for RingCable. The wake-up ends the loop's wait().
  bool prepare_sleep(RingCable::Wake wake = RingCable::Wake::kAtOnce);
  void end_sleep() {
    if (cable_) cable_->end_sleep();
  }

  // Ends the link, between batches. Unless it is to come back, the port stays away until the next call.
  void hang_up(bool come_back);

  // What the switch last said, once one has answered.
  [[nodiscard]] std::optional<unsigned> port() const { return port_; }
  [[nodiscard]] LinkMode mode() const { return mode_; }
  // Why the link is down, for the user; empty while it is up.
  [[nodiscard]] const std::string& problem() const { return problem_; }
  // How often the switch has broken the protocol.
  [[nodiscard]] uint64_t protocol_errors() const { return protocol_errors_; }

 private:
  void connect();
  void receive();
  void adopt(const PortState& state, std::vector<runtime::Fd> fds);
  void retry(std::string problem);

  std::filesystem::path path_;
  runtime::EventLoop& loop_;
  runtime::Timer retry_timer_;
  Duration retry_delay_{};
  runtime::Fd socket_;
  runtime::Watch socket_watch_;
  std::unique_ptr<SharedCable> cable_;
  bool answered_ = false;
  bool stalled_ = false;
  std::optional<unsigned> port_;
  LinkMode mode_ = LinkMode::kEthernet;
  std::string problem_;
  uint64_t protocol_errors_ = 0;
};

}  // namespace hicain::link
