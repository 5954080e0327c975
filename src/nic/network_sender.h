// Gives the frames of a port's network stack their turns among the queue pairs.
#pragma once

#include "nic/scheduler.h"

namespace hicain::nic {

class NetworkSender final : public Scheduler::Task {
 public:
  NetworkSender(Scheduler& scheduler, Port& port) : Task(scheduler), port_(port) {}

 private:
  Turn take_turn(unsigned& budget) override {
    for (; budget > 0; --budget) {
      const Transmitted result = port_.network().transmit(port_);
      if (result == Transmitted::kNothing) return {};
      if (result == Transmitted::kNoRoom) return {Turn::kBlocked, port_.frame_outlet()};
    }
    return {Turn::kMore, port_.frame_outlet()};
  }
  [[nodiscard]] Outlet usual_outlet() const override { return kOutlets; }

  Port& port_;
};

}  // namespace hicain::nic
