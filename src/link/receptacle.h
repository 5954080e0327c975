// A cable end that outlasts its links: it is down while it has none.
#pragma once

#include <memory>

#include "base/cable.h"

namespace hicain::link {

// What its user has announced holds for every later link too.
template <typename Link>
class Receptacle : public Cable {
 public:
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
  void announce_stall(bool stalled) override {
    stalled_ = stalled;
    if (cable_) cable_->announce_stall(stalled);
  }
  [[nodiscard]] bool peer_stalled() const override { return cable_ && cable_->peer_stalled(); }
  [[nodiscard]] size_t backlog(Lane lane) const override { return cable_ ? cable_->backlog(lane) : 0; }
  void limit_backlog(size_t bytes) override {
    backlog_limit_ = bytes;
    if (cable_) cable_->limit_backlog(bytes);
  }
  void announce_obeyed_pauses(uint8_t priorities) override {
    obeys_ = priorities;
    if (cable_) cable_->announce_obeyed_pauses(priorities);
  }
  [[nodiscard]] uint8_t obeyed_pauses() const override { return cable_ ? cable_->obeyed_pauses() : 0; }

 protected:
  void insert(std::unique_ptr<Link> link) {
    cable_ = std::move(link);
    cable_->announce_stall(stalled_);
    cable_->limit_backlog(backlog_limit_);
    cable_->announce_obeyed_pauses(obeys_);
  }

  std::unique_ptr<Link> cable_;

 private:
  size_t backlog_limit_ = 0;
  bool stalled_ = false;
  uint8_t obeys_ = 0;
};

}  // namespace hicain::link
