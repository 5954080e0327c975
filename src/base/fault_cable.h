// Wraps a cable end and damages, by seeded chance, the frames that cross it in either direction.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "base/cable.h"
#include "base/chance.h"
#include "base/time.h"

namespace hicain {

// Chances run from 0 to 1, and apply to each frame in each direction.
struct FaultSettings {
  double drop = 0;
  double corrupt = 0;
  double duplicate = 0;
  double reorder = 0;  // The frame changes places with the next one in its lane.
  Duration delay{};
  uint64_t seed = 1;

  bool operator==(const FaultSettings&) const = default;
  [[nodiscard]] bool any() const {
    return drop > 0 || corrupt > 0 || duplicate > 0 || reorder > 0 || delay > Duration{};
  }
};

struct FaultCounters {
  uint64_t dropped = 0;
  uint64_t corrupted = 0;   // RDMA packets, delivered with one bit flipped under the ICRC.
  uint64_t fcs_errors = 0;  // Other corrupted frames, discarded as the receiver's MAC would.
  uint64_t duplicated = 0;
  uint64_t reordered = 0;
  uint64_t delayed = 0;
};

// The fate of a frame depends only on the settings and on its place in its lane and direction.
class FaultCable final : public Cable {
 public:
  // A reordered frame waits this long for a successor.
  static constexpr Duration kReorderWait = std::chrono::milliseconds(1);

  FaultCable(Cable& inner, const FaultSettings& settings, Time now = {});

  // Starts the random sequences afresh. Frames already held are not lost.
  void set(const FaultSettings& settings);
  // For a cable that does not keep time: how long the frames from its far end take. Those to it are held
  // until they are due.
  void set_line_delay(Duration delay) { line_delay_ = delay; }
  // Takes in frames, and passes on those that are due. Call it between batches, before every look for
  // frames. Returns whether anything moved.
  bool advance(Time now);
  // When advance() is next needed, even if nothing arrives.
  [[nodiscard]] Time deadline() const;
  [[nodiscard]] bool holds_frames() const { return holds_frames(tx_) || holds_frames(rx_); }
  FaultCounters& counters() { return counters_; }

  // What was sent before the cable was cut still arrives.
  [[nodiscard]] bool up() const override { return inner_.up() || holds_frames(rx_); }
  std::span<uint8_t> reserve(Lane lane, size_t size) override;
  void commit(Crc crc, Time due) override;
  unsigned readable_lanes() override;
  Frame peek(Lane lane) override;
  void pop(Lane lane) override;
  void flush() override;
  void announce_stall(bool stalled) override { inner_.announce_stall(stalled); }
  [[nodiscard]] bool peer_stalled() const override { return inner_.peer_stalled(); }
  [[nodiscard]] bool keeps_lanes() const override { return inner_.keeps_lanes(); }
  void announce_obeyed_pauses(uint8_t priorities) override { inner_.announce_obeyed_pauses(priorities); }
  [[nodiscard]] uint8_t obeyed_pauses() const override { return inner_.obeyed_pauses(); }

 private:
  using Bytes = std::vector<uint8_t>;

  struct Held {
    Bytes bytes;
    Crc crc = Crc::kPresent;
    Time arrival;  // The frame's own `due`.
    Time due;      // When it leaves the line.

    [[nodiscard]] Frame frame() const { return {.bytes = bytes, .crc = crc, .due = arrival}; }
  };

  // One lane in one direction.
  struct Line {
    std::mt19937_64 random;
    std::deque<Held> queue;
    std::optional<Held> overtaken;
    size_t load = 0;

    bool chance(double probability) { return happens(random, probability); }
  };
  using Lines = std::vector<Line>;

  static bool holds_frames(const Lines& lines);
  [[nodiscard]] bool has_room(const Line& line) const;
  [[nodiscard]] const Held* due_frame(const Line& line) const;
  Bytes take_buffer(std::span<const uint8_t> contents);
  void admit(Line& line, Held frame);
  [[nodiscard]] Time release_time(const Held& frame) const;
  bool corrupt(Line& line, Held& frame);
  static Bytes dequeue(Line& line);
  bool receive();
  bool transmit();

  Cable& inner_;
  FaultSettings settings_;
  Duration line_delay_{};
  FaultCounters counters_;
  Time now_;
  Lines tx_ = Lines(kLanes);
  Lines rx_ = Lines(kLanes);
  Bytes reserved_;
  Lane reserved_lane_ = 0;
  std::vector<std::pair<Lane, Held>> committed_;  // Their bytes may change until flush().
  std::vector<Bytes> popped_;                     // Their bytes may be read until flush().
  std::vector<Bytes> spare_;
};

}  // namespace hicain
