// A node whose peer is the test itself, which sends and expects single packets.
#pragma once

#include "support/fabric.h"
#include "wire/roce.h"

namespace hicain::test {

struct Seen {
  wire::Transport header;
  Bytes payload;
  Bytes frame;
  Lane lane = 0;
};

struct Expected {
  wire::Op op;
  uint32_t psn;
  uint8_t syndrome = wire::kAckWithoutCredits;  // of a packet that has one
};

struct Script {
  static constexpr uint32_t kPeer = 2;
  static constexpr uint32_t kPeerQpn = 0x77;

  explicit Script(const Link& link = {}, const QpOptions& options = {});

  // A header for `qp`, of its service, that asks for an ACK if it ends a message.
  [[nodiscard]] wire::Transport header(wire::Op op, uint32_t psn) const;
  // With the RETH or AtomicETH of a place in `memory`.
  [[nodiscard]] wire::Transport header(wire::Op op, uint32_t psn, size_t offset, uint32_t length) const;
  [[nodiscard]] Bytes frame_of(wire::Transport transport, const Bytes& payload = {}) const;

  // The node sees these when the fabric next runs.
  void put_frame(const Bytes& frame, Lane lane = 0) const;
  void put(const wire::Transport& transport, const Bytes& payload = {}) const;
  void put(wire::Op op, uint32_t psn, const Bytes& payload = {}) const { put(header(op, psn), payload); }
  void put_ack(uint32_t psn, uint8_t syndrome = wire::kAckWithoutCredits) const;

  // These let the fabric settle, and take all that the node has sent.
  std::vector<Seen> take();
  std::vector<Seen> expect(const std::vector<Expected>& expected, Where where = Where::current());

  Fabric fabric;
  std::pair<Cable&, Cable&> cable = fabric.add_cable(size_t{256} << 10);
  Node& node = fabric.add_node(cable.first);
  Qp& qp;
  Region memory = node.make_region(Connection::kSize);
  wire::Service service;
  wire::Route route;
};

}  // namespace hicain::test
