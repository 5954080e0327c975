// The two framings of the kernel's write() interface to verbs.
#include "host/command.h"

#include <rdma/ib_user_verbs.h>

namespace hicain::host {

std::optional<Command> Command::parse(Call& call, std::span<const uint8_t> bytes) {
  Command command;
  command.call_ = &call;
  command.length_ = std::ssize(bytes);
  command.body_.assign(bytes.begin(), bytes.end());
  const auto header = command.get<ib_uverbs_cmd_hdr>();
  command.opcode_ = header.command & ~IB_USER_VERBS_CMD_FLAG_EXTENDED;
  command.extended_ = command.opcode_ != header.command;

  size_t start = sizeof header;
  size_t length = size_t{header.in_words} * 4;
  if (command.extended_) {
    const auto more = command.get<ib_uverbs_ex_cmd_hdr>(start);
    start += sizeof more;
    length = start + (size_t{header.in_words} + more.provider_in_words) * 8;
    command.response_ = more.response;
    command.room_ = size_t{header.out_words} * 8;
    command.provider_room_ = size_t{more.provider_out_words} * 8;
  } else {
    command.response_ = command.get<uint64_t>(start);
    command.room_ = size_t{header.out_words} * 4;
  }
  if (length != bytes.size() || length < start) return std::nullopt;
  command.body_.erase(command.body_.begin(), command.body_.begin() + static_cast<ptrdiff_t>(start));
  return command;
}

int Command::respond_with(std::span<const uint8_t> core, std::span<const uint8_t> provider) const {
  std::vector<uint8_t> bytes(core.begin(), core.end());
  if (extended_) bytes.resize(room_);
  bytes.insert(bytes.end(), provider.begin(), provider.end());
  bytes.resize(room_ + provider_room_);
  return call_->write(response_, bytes) ? 0 : EFAULT;
}

}  // namespace hicain::host
