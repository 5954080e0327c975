// One end of a cable inside a thread. It says when it has news, so nobody polls it in vain.
#pragma once

#include <functional>

#include "link/receptacle.h"

namespace hicain::link {

class LocalCable : public Receptacle<Cable> {
 public:
  // `on_news` runs when the peer flushes new frames, or credit for a lane that was refused room.
  explicit LocalCable(std::function<void()> on_news) : on_news_(std::move(on_news)) {}
  ~LocalCable() override { cut(); }

  // Gives the two a fresh link, in place of any that they have.
  void join(LocalCable& peer, size_t lane_bytes);
  // Takes the link from both ends.
  void cut();

  [[nodiscard]] bool up() const final { return peer_ != nullptr; }
  std::span<uint8_t> reserve(Lane lane, size_t size) final;
  void commit(Crc crc, Time due) final;
  unsigned readable_lanes() final;
  void pop(Lane lane) final;
  void flush() final;
  void announce_stall(bool stalled) final;

 private:
  std::function<void()> on_news_;
  LocalCable* peer_ = nullptr;
  bool may_have_frames_ = false;  // So that looking at an idle cable touches no ring.
  bool committed_ = false;
  // One bit for each lane.
  unsigned popped_ = 0;
  unsigned refused_ = 0;
};

}  // namespace hicain::link
