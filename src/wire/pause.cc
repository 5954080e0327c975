#include "wire/pause.h"

#include "wire/bytes.h"

namespace hicain::wire {
namespace {

constexpr Mac kMacControlAddress = {0x01, 0x80, 0xc2, 0x00, 0x00, 0x01};
constexpr uint16_t kOpcodePfc = 0x0101;
constexpr size_t kOpcodeOffset = kEthernetHeaderSize;
constexpr size_t kPrioritiesOffset = kOpcodeOffset + 3;  // the low byte of the enable vector
constexpr size_t kQuantaOffset = kPrioritiesOffset + 1;

}  // namespace

Pause Pause::of(uint8_t stopped, uint8_t resumed) {
  Pause pause{.priorities = static_cast<uint8_t>(stopped | resumed)};
  for (unsigned priority = 0; priority < pause.quanta.size(); ++priority) {
    if ((stopped >> priority & 1) != 0) pause.quanta[priority] = kLongestPause;
  }
  return pause;
}

std::optional<Pause> parse_pause(std::span<const uint8_t> frame) {
  Pause pause;
  std::array<uint8_t, kQuantaOffset + sizeof pause.quanta> copy{};
  const auto head = copy_start(frame, copy);
  const auto header = parse_ethernet(head);
  if (head.size() < copy.size() || header->tci || header->dst != kMacControlAddress ||
      header->ethertype != kEthertypeMacControl || load_be<uint16_t>(&head[kOpcodeOffset]) != kOpcodePfc) {
    return std::nullopt;
  }
  pause.priorities = head[kPrioritiesOffset];
  for (size_t index = 0; index < pause.quanta.size(); ++index) {
    pause.quanta[index] = load_be<uint16_t>(&head[kQuantaOffset + 2 * index]);
  }
  return pause;
}

PauseFrame emit_pause(const Pause& pause, const Mac& source) {
  PauseFrame frame{};
  emit_ethernet({.dst = kMacControlAddress, .src = source, .ethertype = kEthertypeMacControl}, frame.data());
  store_be(&frame[kOpcodeOffset], kOpcodePfc);
  frame[kPrioritiesOffset] = pause.priorities;
  for (size_t index = 0; index < pause.quanta.size(); ++index) {
    store_be(&frame[kQuantaOffset + 2 * index], pause.quanta[index]);
  }
  return frame;
}

}  // namespace hicain::wire
