// Decides the fate of each frame, and holds it until it is due.
#include "base/fault_cable.h"

#include <algorithm>
#include <utility>

#include "base/lanes.h"
#include "wire/icrc.h"

namespace hicain {
namespace {

// A full line pushes back. A delay needs the larger limit: it allows 64 Gb/s at 1 ms.
constexpr size_t kLineLoad = size_t{256} << 10;
constexpr size_t kDelayLineLoad = size_t{8} << 20;
// Bounds one advance() even when every frame is dropped.
constexpr unsigned kFramesPerAdvance = 256;

size_t load_of(size_t frame_size) {
  constexpr size_t kOverhead = 256;
  return frame_size + kOverhead;
}

}  // namespace

FaultCable::FaultCable(Cable& inner, const FaultSettings& settings, Time now) : inner_(inner), now_(now) {
  set(settings);
}

void FaultCable::set(const FaultSettings& settings) {
  settings_ = settings;
  std::mt19937_64 seeds(settings.seed);
  for (Lines* lines : {&tx_, &rx_}) {
    for (Line& line : *lines) {
      line.random.seed(seeds());
      for (Held& frame : line.queue) frame.due = std::min(frame.due, now_ + settings.delay);
      if (line.overtaken) line.overtaken->due = std::min(line.overtaken->due, now_ + settings.delay);
    }
  }
}

bool FaultCable::advance(Time now) {
  now_ = now;
  bool moved = receive();
  for (Lines* lines : {&tx_, &rx_}) {
    for (Line& line : *lines) {
      if (!line.overtaken || line.overtaken->due + kReorderWait > now) continue;
      line.queue.push_back(std::move(*line.overtaken));
      line.overtaken.reset();
      moved = true;
    }
  }
  moved |= transmit();
  if (moved) inner_.flush();
  return moved;
}

// A frame that is due already waits for room or for its reader, not for the time.
Time FaultCable::deadline() const {
  Time deadline = kNever;
  for (const Lines* lines : {&tx_, &rx_}) {
    for (const Line& line : *lines) {
      if (line.overtaken) deadline = std::min(deadline, line.overtaken->due + kReorderWait);
      if (!line.queue.empty() && line.queue.front().due > now_) {
        deadline = std::min(deadline, line.queue.front().due);
      }
    }
  }
  return deadline;
}

std::span<uint8_t> FaultCable::reserve(Lane lane, size_t size) {
  if (size > kMaxFrameSize || !up() || !has_room(tx_[lane])) size = 0;
  reserved_lane_ = lane;
  reserved_.resize(size);
  return reserved_;
}

void FaultCable::commit(Crc crc, Time due) {
  if (reserved_.empty()) return;
  tx_[reserved_lane_].load += load_of(reserved_.size());
  committed_.emplace_back(
      reserved_lane_, Held{.bytes = std::exchange(reserved_, take_buffer({})), .crc = crc, .arrival = due});
}

unsigned FaultCable::readable_lanes() {
  unsigned lanes = 0;
  for (Lane lane = 0; lane < kLanes; ++lane) {
    if (due_frame(rx_[lane]) != nullptr) lanes |= lane_bit(lane);
  }
  return lanes;
}

Frame FaultCable::peek(Lane lane) {
  const Held* frame = due_frame(rx_[lane]);
  return frame == nullptr ? Frame{} : frame->frame();
}

void FaultCable::pop(Lane lane) {
  if (due_frame(rx_[lane]) != nullptr) popped_.push_back(dequeue(rx_[lane]));
}

void FaultCable::flush() {
  for (auto& [lane, frame] : committed_) {
    tx_[lane].load -= load_of(frame.bytes.size());
    admit(tx_[lane], std::move(frame));
  }
  committed_.clear();
  std::ranges::move(popped_, std::back_inserter(spare_));
  popped_.clear();
  if (transmit()) inner_.flush();
}

bool FaultCable::holds_frames(const Lines& lines) {
  return std::ranges::any_of(lines, [](const Line& line) { return line.load != 0; });
}

bool FaultCable::has_room(const Line& line) const {
  return line.load < (settings_.delay + line_delay_ > Duration{} ? kDelayLineLoad : kLineLoad);
}

const FaultCable::Held* FaultCable::due_frame(const Line& line) const {
  return !line.queue.empty() && line.queue.front().due <= now_ ? &line.queue.front() : nullptr;
}

FaultCable::Bytes FaultCable::take_buffer(std::span<const uint8_t> contents) {
  Bytes buffer;
  if (!spare_.empty()) {
    buffer = std::move(spare_.back());
    spare_.pop_back();
  }
  buffer.assign(contents.begin(), contents.end());
  return buffer;
}

Time FaultCable::release_time(const Held& frame) const {
  return (inner_.keeps_time() ? now_ : std::max(now_, frame.arrival)) + settings_.delay;
}

void FaultCable::admit(Line& line, Held frame) {
  const bool dropped = line.chance(settings_.drop);
  if (dropped) ++counters_.dropped;
  if (dropped || (line.chance(settings_.corrupt) && !corrupt(line, frame))) {
    spare_.push_back(std::move(frame.bytes));
    return;
  }
  frame.due = release_time(frame);
  if (settings_.delay > Duration{}) ++counters_.delayed;
  if (frame.arrival != Time{}) frame.arrival += settings_.delay;

  const size_t load = load_of(frame.bytes.size());
  if (line.chance(settings_.duplicate)) {
    ++counters_.duplicated;
    line.load += load;
    line.queue.push_back(
        {.bytes = take_buffer(frame.bytes), .crc = frame.crc, .arrival = frame.arrival, .due = frame.due});
  }
  line.load += load;
  if (line.chance(settings_.reorder) && !line.overtaken) {
    line.overtaken = std::move(frame);
    return;
  }
  line.queue.push_back(std::move(frame));
  if (line.overtaken) {
    ++counters_.reordered;
    line.queue.push_back(std::move(*line.overtaken));
    line.overtaken.reset();
  }
}

// Our frames have no FCS, so only damage under an ICRC can be delivered: any other would go unnoticed,
// which it never does on a real link. Returns whether the frame is delivered.
bool FaultCable::corrupt(Line& line, Held& frame) {
  const uint64_t draw = line.random();
  wire::Packet packet;
  if (!wire::parse_either(frame.bytes, packet)) {
    ++counters_.fcs_errors;
    return false;
  }
  if (std::exchange(frame.crc, Crc::kPresent) == Crc::kDeferred) wire::seal(frame.bytes);
  // Past the BTH, the ICRC covers every bit, and the frame still parses and so reaches that check.
  // On InfiniBand the VCRC finds the damage first, at the end of this link.
  const size_t start = packet.bth_offset() + wire::kBthSize;
  frame.bytes[start + (draw / 8) % (packet.end - start)] ^= 1U << (draw % 8);
  ++counters_.corrupted;
  return true;
}

FaultCable::Bytes FaultCable::dequeue(Line& line) {
  Bytes bytes = std::move(line.queue.front().bytes);
  line.queue.pop_front();
  line.load -= load_of(bytes.size());
  return bytes;
}

bool FaultCable::receive() {
  bool moved = false;
  for_each_lane(inner_.readable_lanes(), [&](Lane lane) {
    for (unsigned count = 0; count < kFramesPerAdvance && has_room(rx_[lane]); ++count) {
      const Frame frame = inner_.peek(lane);
      if (frame.bytes.empty()) break;
      const Time arrival = line_delay_ > Duration{} && !inner_.keeps_time() ? now_ + line_delay_ : frame.due;
      admit(rx_[lane], {.bytes = take_buffer(frame.bytes), .crc = frame.crc, .arrival = arrival});
      inner_.pop(lane);
      moved = true;
    }
  });
  return moved;
}

bool FaultCable::transmit() {
  bool moved = false;
  for_each_lane(kAllLanes, [&](Lane lane) {
    while (const Held* frame = due_frame(tx_[lane])) {
      if (!send_frame(inner_, lane, frame->frame()) && inner_.up()) break;
      spare_.push_back(dequeue(tx_[lane]));
      moved = true;
    }
  });
  return moved;
}

}  // namespace hicain
