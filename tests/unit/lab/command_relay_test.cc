// The relay between callers and a guest's agent, with both played by the test.
#include "lab/command_relay.h"

#include <gtest/gtest.h>

#include "lab/sockets.h"

namespace hicain::lab {
namespace {

class RelayTest : public testing::Test {
 protected:
  FrameChannel connect(void (CommandRelay::*add)(runtime::Fd)) {
    SocketPair sockets = make_socket_pair();
    (relay.*add)(std::move(sockets.theirs));
    return FrameChannel(std::move(sockets.ours));
  }

  void settle() {
    for (int round = 0; round < 4; ++round) {
      Poller poller;
      relay.watch(poller);
      poller.wait(std::chrono::milliseconds(0));
    }
  }

  void send(FrameChannel& from, FrameType type, std::uint32_t id = 0, std::string_view payload = {}) {
    from.send(type, id, payload);
    from.flush();
    settle();
  }

  // Its type is zero if nothing has come.
  static Frame take(FrameChannel& to) {
    to.transfer();
    return to.receive().value_or(Frame{});
  }

  // Returns the number under which the guest knows the command.
  std::uint32_t start(FrameChannel& from) {
    send(from, FrameType::kStart);
    return take(guest).command;
  }

  CommandRelay relay;
  FrameChannel guest = connect(&CommandRelay::connect_guest);
  FrameChannel caller = connect(&CommandRelay::add_caller);
};

TEST_F(RelayTest, ACommandWaitsForTheGuestsHello) {
  send(caller, FrameType::kStart, 0, "early");
  EXPECT_EQ(take(guest).type, FrameType{});
  send(guest, FrameType::kHello);
  EXPECT_EQ(take(guest).payload, "early");
}

TEST_F(RelayTest, OutputGoesToItsOwnCaller) {
  FrameChannel other = connect(&CommandRelay::add_caller);
  send(guest, FrameType::kHello);
  start(caller);
  send(guest, FrameType::kOutput, start(other), "text");
  EXPECT_EQ(take(other).payload, "text");
  EXPECT_EQ(take(caller).type, FrameType{});
}

TEST_F(RelayTest, ACallerThatGoesIsHungUp) {
  send(guest, FrameType::kHello);
  const std::uint32_t id = start(caller);
  {
    const FrameChannel closed = std::move(caller);
  }
  settle();
  const Frame frame = take(guest);
  EXPECT_EQ(frame.type, FrameType::kHangUp);
  EXPECT_EQ(frame.command, id);
}

TEST_F(RelayTest, AnUnknownMessageEndsTheGuestsCommands) {
  send(guest, FrameType::kHello);
  send(guest, FrameType{1000}, start(caller));
  EXPECT_EQ(take(caller).type, FrameType::kFailure);
  EXPECT_FALSE(relay.guest_ready());
}

TEST_F(RelayTest, AMessageThatIsTooLongIsRefusedByItsHeader) {
  send(guest, FrameType::kHello);
  send(guest, FrameType::kOutput, start(caller), std::string(kMaxPayloadBytes + 1, 'x'));
  EXPECT_EQ(take(caller).type, FrameType::kFailure);
}

TEST_F(RelayTest, OutputBeyondItsCreditIsNotHoarded) {
  send(guest, FrameType::kHello);
  const std::uint32_t id = start(caller);
  const std::string chunk(65536, 'x');
  for (int i = 0; i < 1000 && relay.guest_ready(); ++i) send(guest, FrameType::kOutput, id, chunk);
  EXPECT_FALSE(relay.guest_ready());
}

TEST(CommandSpecTest, KeepsAnyBytesAndRefusesAPart) {
  const CommandSpec spec{.arguments = {"a", "", "\xff\n"}, .directory = "/x y", .share = {"tag", "/x"}};
  const std::string encoded = encode(spec);
  EXPECT_EQ(decode_command_spec(encoded).arguments, spec.arguments);
  EXPECT_EQ(decode_command_spec(encoded).share.path, "/x");
  EXPECT_THROW(decode_command_spec(encoded.substr(0, encoded.size() - 1)), ProtocolError);
  EXPECT_THROW(decode_command_spec(""), ProtocolError);
}

}  // namespace
}  // namespace hicain::lab
