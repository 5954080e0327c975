#include "support/script.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "wire/icrc.h"

namespace hicain::test {
namespace {

std::string to_text(uint8_t opcode, uint32_t psn, uint8_t syndrome) {
  const bool has_syndrome = wire::kOpcodes[opcode].has(wire::kAeth);
  return "opcode " + std::to_string(opcode) + ", PSN " + std::to_string(psn) +
         (has_syndrome ? ", syndrome " + std::to_string(syndrome) : "") + "\n";
}

}  // namespace

Script::Script(const Link& link, const QpOptions& options)
    : qp(node.make_qp(options)),
      service(options.type == HICAIN_QPT_UC ? wire::Service::kUc : wire::Service::kRc),
      route{.dmac = pci::identity_of_node(node.number).mac,
            .smac = pci::identity_of_node(kPeer).mac,
            .sgid = gid_of(kPeer, link.gid),
            .dgid = gid_of(node.number, link.gid),
            .hop_limit = 64} {
  if (link.gid == kVlan) route.tci = kVlanId;
  qp.connect(kPeer, kPeerQpn, link);
}

wire::Transport Script::header(wire::Op op, uint32_t psn) const {
  const uint8_t opcode = wire::opcode(service, op);
  return {.opcode = opcode,
          .ack_request = wire::kOpcodes[opcode].has(wire::kLast),
          .dest_qp = wire::Qpn{qp.number},
          .psn = wire::Psn(psn),
          .syndrome = wire::kAckWithoutCredits};
}

wire::Transport Script::header(wire::Op op, uint32_t psn, size_t offset, uint32_t length) const {
  wire::Transport transport = header(op, psn);
  transport.va = memory.iova + offset;
  transport.rkey = wire::Key{memory.key};
  transport.dma_length = length;
  return transport;
}

Bytes Script::frame_of(wire::Transport transport, const Bytes& payload) const {
  const wire::Envelope envelope(route);
  Bytes frame(envelope.frame_size(transport, payload.size()));
  std::ranges::copy(payload, envelope.emit(transport, payload.size(), frame).begin());
  wire::seal(frame);
  return frame;
}

void Script::put_frame(const Bytes& frame, Lane lane) const {
  const auto room = cable.second.reserve(lane, frame.size());
  if (room.empty()) throw std::logic_error("the script has filled the cable");
  std::ranges::copy(frame, room.begin());
  cable.second.commit(Crc::kPresent, {});
  cable.second.flush();
}

void Script::put(const wire::Transport& transport, const Bytes& payload) const {
  put_frame(frame_of(transport, payload));
}

void Script::put_ack(uint32_t psn, uint8_t syndrome) const {
  wire::Transport ack = header(wire::Op::kAck, psn);
  ack.syndrome = syndrome;
  put(ack);
}

std::vector<Seen> Script::take() {
  std::vector<Seen> seen;
  Cable& end = cable.second;
  for (fabric.settle(); end.readable_lanes() != 0; fabric.settle()) {
    for (Lane lane = 0; lane < kLanes; ++lane) {
      for (Frame frame; !(frame = end.peek(lane)).bytes.empty(); end.pop(lane)) {
        wire::Packet packet;
        wire::parse_roce(frame.bytes, packet);
        seen.push_back({packet.transport, Bytes(packet.payload.begin(), packet.payload.end()),
                        Bytes(frame.bytes.begin(), frame.bytes.end()), lane});
      }
    }
    end.flush();
  }
  return seen;
}

std::vector<Seen> Script::expect(const std::vector<Expected>& expected, Where where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "packets");
  std::vector<Seen> seen = take();
  std::string got;
  std::string wanted;
  for (const Seen& one : seen) got += to_text(one.header.opcode, one.header.psn.value(), one.header.syndrome);
  for (const Expected& one : expected)
    wanted += to_text(wire::opcode(service, one.op), one.psn, one.syndrome);
  EXPECT_EQ(got, wanted);
  seen.resize(expected.size());
  return seen;
}

}  // namespace hicain::test
