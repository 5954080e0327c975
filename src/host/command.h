// A verbs command as a program writes it, apart from its framing, and the way back for its response.
#pragma once

#include <algorithm>
#include <cstring>
#include <optional>

#include "host/file.h"

namespace hicain::host {

class Command {
 public:
  // Nothing if the headers disagree with the length.
  static std::optional<Command> parse(Call& call, std::span<const uint8_t> bytes);

  [[nodiscard]] Call& call() const { return *call_; }
  [[nodiscard]] uint32_t opcode() const { return opcode_; }
  [[nodiscard]] bool is_extended() const { return extended_; }
  [[nodiscard]] size_t body_size() const { return body_.size(); }
  // What write() returns when the command succeeds.
  [[nodiscard]] int64_t length() const { return length_; }

  // What the program left out reads as zeros.
  template <typename T>
  [[nodiscard]] T get(size_t offset = 0) const {
    T value{};
    if (offset < body_.size())
      std::memcpy(&value, &body_[offset], std::min(sizeof value, body_.size() - offset));
    return value;
  }

  [[nodiscard]] uint64_t response_address() const { return response_; }
  // How much of the kernel's part of the response the program has room for.
  [[nodiscard]] size_t response_room() const { return room_; }
  [[nodiscard]] size_t provider_room() const { return provider_room_; }

  // Writes no more than there is room for, and returns 0 or EFAULT.
  template <typename Core>
  int respond(const Core& core, std::span<const uint8_t> provider = {}) const {
    return respond_with(nic::bytes_of(core), provider);
  }

 private:
  [[nodiscard]] int respond_with(std::span<const uint8_t> core, std::span<const uint8_t> provider) const;

  Call* call_ = nullptr;
  uint32_t opcode_ = 0;
  bool extended_ = false;
  int64_t length_ = 0;
  std::vector<uint8_t> body_;
  uint64_t response_ = 0;
  size_t room_ = 0;  // Unless extended, with the provider's part.
  size_t provider_room_ = 0;
};

}  // namespace hicain::host
