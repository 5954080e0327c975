// A four-port switch under a virtual clock, with station N at the far end of port N's cable.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "base/queue_cable.h"
#include "support/cable_frames.h"
#include "switch/switch.h"

namespace hicain::switching {

class SwitchRig : public ::testing::Test {
 protected:
  static constexpr PortId kPorts = 4;
  using Drops = std::map<std::string, uint64_t>;

  SwitchRig() {
    for (PortId port = 0; port < kPorts; ++port) {
      cables_[port] = make_queue_cable(64 << 10);
      core.plug(port, cables_[port].first.get());
    }
  }

  Cable& node(PortId port) { return *cables_[port].second; }

  // Polls until nothing moves, and returns when the switch wants to be polled again.
  Time settle() {
    for (;;) {
      const Switch::Outcome outcome = core.poll(now);
      if (!outcome.worked) return outcome.deadline;
    }
  }

  void learn_stations() {
    for (PortId port = 0; port < kPorts; ++port) {
      deliver(port, frames::make({.dst = frames::kBroadcast, .src = frames::station(port)}));
    }
  }

  // Sends a frame in, and returns the digits of the ports by which it came out, unchanged.
  std::string deliver(PortId ingress, const frames::Bytes& frame, Lane lane = 0) {
    EXPECT_TRUE(frames::send(node(ingress), frame));
    settle();
    std::string ports;
    for (PortId port = 0; port < kPorts; ++port) {
      for (const frames::Bytes& copy : frames::receive(node(port), lane)) {
        EXPECT_EQ(copy, frame);
        ports += std::to_string(port);
      }
    }
    return ports;
  }

  // Sends until both the ingress lane and the egress lane are full.
  frames::Frames congest(PortId ingress, frames::Plain plain, Lane lane = 0) {
    frames::Frames sent;
    for (;;) {
      const frames::Frames more = frames::fill(node(ingress), plain, lane);
      if (more.empty()) return sent;
      frames::append(sent, more);
      plain.serial += more.size();
      settle();
    }
  }

  // Takes frames until no more come.
  frames::Frames drain(PortId port) {
    frames::Frames received;
    for (settle(); (node(port).readable_lanes() & lane_bit(0)) != 0; settle()) {
      frames::append(received, frames::receive(node(port)));
    }
    return received;
  }

  // Every drop counter that is not zero, keyed like "runt@0".
  Drops drops() {
    Drops all;
    for (PortId port = 0; port < kPorts; ++port) {
      for (size_t reason = 0; reason < kDropNames.size(); ++reason) {
        const uint64_t count = core.counters(port).drops[reason];
        if (count != 0) all[std::string(kDropNames[reason]) + "@" + std::to_string(port)] = count;
      }
    }
    return all;
  }

  Switch core{kPorts};
  Time now{std::chrono::hours(1)};

 private:
  std::array<std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>>, kPorts> cables_;
};

}  // namespace hicain::switching
