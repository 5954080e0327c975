// Numbers each caller's frames on the way in, and sorts the guest's frames on the way out.
#include "lab/command_relay.h"

#include "runtime/unix_socket.h"

namespace hicain::lab {
namespace {

// More than a full window sent one byte to a frame, so an honest guest never reaches it.
constexpr std::size_t kMaxBacklogBytes = 16UL * kWindowBytes;
constexpr std::size_t kMaxProblemBytes = 2000;

}  // namespace

void CommandRelay::add_caller(runtime::Fd socket) {
  callers_.emplace(++last_id_, Caller{FrameChannel(std::move(socket))});
}

void CommandRelay::connect_guest(runtime::Fd socket) {
  disconnect_guest("the connection to its agent broke");
  guest_.emplace(std::move(socket));
}

void CommandRelay::disconnect_guest(const std::string& reason) {
  guest_.reset();
  ready_ = false;
  fail_callers(true, reason);
}

void CommandRelay::fail_waiting_callers(const std::string& reason) {
  fail_callers(false, reason);
}

void CommandRelay::fail_callers(bool sent_to_guest, const std::string& reason) {
  for (auto& [id, caller] : callers_) {
    if (caller.ended || caller.sent_to_guest != sent_to_guest) continue;
    caller.channel.send(FrameType::kFailure, id, reason);
    caller.ended = true;
  }
}

void CommandRelay::watch(Poller& poller) {
  if (guest_) {
    guest_->flush();
    poller.watch(guest_->fd(), guest_->events(), [this] { serve_guest(); });
  }
  const bool guest_takes_more = ready_ && guest_->backlog() < kMaxBacklogBytes;
  for (auto& [id, caller] : callers_) {
    caller.channel.flush();
    const int unwanted = guest_takes_more || caller.ended ? 0 : POLLIN;
    poller.watch(caller.channel.fd(), static_cast<short>(caller.channel.events() & ~unwanted),
                 [this, id = id] { serve_caller(id); });
  }
}

void CommandRelay::serve_caller(std::uint32_t id) {
  const auto found = callers_.find(id);
  if (found == callers_.end()) return;
  Caller& caller = found->second;
  if (runtime::hung_up(caller.channel.fd())) return drop_caller(id);
  if (!ready_ && !caller.ended) return;
  try {
    caller.channel.transfer();
    while (const auto frame = caller.channel.receive()) {
      if (caller.ended) continue;
      guest_->send(frame->type, id, frame->payload);
      caller.sent_to_guest = true;
    }
  } catch (const ProtocolError&) {
    drop_caller(id);
  }
}

void CommandRelay::drop_caller(std::uint32_t id) {
  const Caller& caller = callers_.at(id);
  if (caller.sent_to_guest && !caller.ended) guest_->send(FrameType::kHangUp, id);
  callers_.erase(id);
}

void CommandRelay::serve_guest() {
  if (!guest_) return;
  try {
    const bool connected = guest_->transfer();
    while (const auto frame = guest_->receive()) deliver(*frame);
    if (!connected) disconnect_guest("it stopped");
  } catch (const ProtocolError& error) {
    disconnect_guest(std::string("its agent broke the protocol: ") + error.what());
  }
}

void CommandRelay::deliver(const Frame& frame) {
  if (frame.type == FrameType::kHello) {
    fail_callers(true, "its agent started afresh");
    ready_ = true;
    problem_ = frame.payload.substr(0, kMaxProblemBytes);
    return;
  }
  if (frame.type < FrameType::kCredit || frame.type > FrameType::kExit) {
    throw ProtocolError("a message is of an unknown kind");
  }
  const auto found = callers_.find(frame.command);
  if (found == callers_.end() || found->second.ended || !found->second.sent_to_guest) return;
  Caller& caller = found->second;
  if (caller.channel.backlog() > kMaxBacklogBytes) throw ProtocolError("it sent more than it had credit for");
  caller.channel.send(frame.type, frame.command, frame.payload);
  caller.ended = frame.type == FrameType::kExit;
}

}  // namespace hicain::lab
