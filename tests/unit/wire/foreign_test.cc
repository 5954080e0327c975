// Packets that hardware and Soft-RoCE sent. They are not part of the project: without them these tests skip.
#include <gtest/gtest.h>

#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "wire/icrc.h"

namespace hicain::wire {
namespace {

using Bytes = std::vector<uint8_t>;

// Parses the frame, and makes its transport headers and its ICRC again.
Packet reproduce(const Bytes& frame) {
  Packet packet;
  if (parse_roce(frame, packet) != Parsed::kRoce) {
    ADD_FAILURE() << "does not parse";
    return packet;
  }
  const OpcodeInfo& info = packet.transport.info();
  EXPECT_TRUE(icrc_is_right(packet, frame));
  EXPECT_NE(info.kind, Kind::kUnknown);
  EXPECT_TRUE(info.has(kPayload) || packet.payload.empty());

  Bytes again = frame;
  const size_t bth = packet.ethernet.size + packet.ip_size + kUdpHeaderSize;
  std::fill_n(&again[bth], info.header_size, 0);
  std::fill_n(&again[packet.end - kIcrcSize], kIcrcSize, 0);
  emit_transport(packet.transport, &again[bth]);
  // Senders differ in MigReq and in the congestion bits.
  again[bth + 1] = (again[bth + 1] & ~0x40) | (frame[bth + 1] & 0x40);
  again[bth + 4] = frame[bth + 4];
  seal(again);
  EXPECT_EQ(again, frame);
  return packet;
}

std::string string_member(const std::string& line, const std::string& name) {
  const std::string opening = '"' + name + "\": \"";
  const size_t start = line.find(opening) + opening.size();
  return line.substr(start, line.find('"', start) - start);
}

std::map<std::string, Bytes> hardware_frames(const std::string& link) {
  std::map<std::string, Bytes> frames;
  std::ifstream file("../shared/wire/packets.jsonl");
  for (std::string line; std::getline(file, line);) {
    if (string_member(line, "link") != link) continue;
    const std::string hex = string_member(line, "hex");
    Bytes& frame = frames[string_member(line, "name")];
    for (size_t at = 0; at < hex.size(); at += 2) frame.push_back(std::stoi(hex.substr(at, 2), nullptr, 16));
  }
  return frames;
}

TEST(ForeignPackets, FromInfinibandHardware) {
  const auto frames = hardware_frames("infiniband");
  if (frames.empty()) GTEST_SKIP() << "../shared/wire/packets.jsonl is absent";
  EXPECT_EQ(frames.size(), 19);
  for (const auto& [name, frame] : frames) {
    SCOPED_TRACE(name);
    Packet packet;
    ASSERT_TRUE(parse_infiniband(frame, packet));
    EXPECT_TRUE(icrc_is_right(packet, frame));
    EXPECT_TRUE(vcrc_is_right(frame));
    EXPECT_EQ(packet.has_grh(), name.starts_with("ib-grh-"));

    const Lrh& lrh = *packet.lrh;
    IbRoute route{.dlid = lrh.dlid, .slid = lrh.slid, .sl = lrh.sl, .vl = lrh.vl};
    if (packet.has_grh()) route.grh = parse_grh(packet.grh().data());
    const Envelope envelope(route);
    Bytes again(envelope.frame_size(packet.transport, packet.payload.size()), 0xee);
    std::ranges::copy(packet.payload, envelope.emit(packet.transport, packet.payload.size(), again).begin());
    // Senders differ in MigReq.
    const size_t flags = packet.bth_offset() + 1;
    again[flags] = (again[flags] & ~0x40) | (frame[flags] & 0x40);
    seal(again);
    EXPECT_EQ(again, frame);
  }
}

TEST(ForeignPackets, FromRoceHardware) {
  const auto frames = hardware_frames("ethernet");
  if (frames.empty()) GTEST_SKIP() << "../shared/wire/packets.jsonl is absent";
  std::map<std::string, Transport> headers;
  for (const auto& [name, frame] : frames) {
    SCOPED_TRACE(name);
    if (name.starts_with("v2-")) {
      headers[name] = reproduce(frame).transport;
    } else {
      Packet packet;
      EXPECT_EQ(parse_roce(frame, packet), Parsed::kOther);
    }
  }
  EXPECT_GE(headers.size(), 12);
  EXPECT_EQ(headers["v2-ipv4-cnp-cx4lx"].info().kind, Kind::kCnp);
  EXPECT_EQ(headers["v2-ipv4-write-only-cx"].dma_length, 64);
  EXPECT_EQ(headers["v2-ipv4-ack-cx"].msn, 3);
  EXPECT_EQ(headers["v2-ipv6-uc-send-pad2-synthetic"].pad, 2);
  EXPECT_EQ(headers["v2-ipv4-vlan-cm-req"].qkey, kGsiQkey);
  EXPECT_EQ(headers["v2-ipv4-vlan-cm-req"].src_qp, Qpn::kGsi);
}

TEST(ForeignPackets, FromSoftRoce) {
  std::ifstream file("../shared/wire/soft-roce.pcap", std::ios::binary);
  if (!file) GTEST_SKIP() << "../shared/wire/soft-roce.pcap is absent";
  constexpr int kFileHeaderSize = 24;
  struct {
    uint32_t seconds, fraction, captured, length;
  } record{};
  std::map<Kind, unsigned> kinds;
  for (file.ignore(kFileHeaderSize); file.read(reinterpret_cast<char*>(&record), sizeof record);) {
    Bytes frame(record.captured);
    file.read(reinterpret_cast<char*>(frame.data()), record.captured);
    const Packet packet = reproduce(frame);
    ++kinds[packet.transport.info().kind];
    if (op_of(packet.transport.opcode) == Op::kWriteOnly) {
      EXPECT_EQ(packet.transport.dma_length, packet.payload.size());
    }
  }
  // As tshark counts them.
  const std::map<Kind, unsigned> expected{{Kind::kSend, 23},         {Kind::kWrite, 8}, {Kind::kRead, 8},
                                          {Kind::kReadResponse, 18}, {Kind::kAck, 20},  {Kind::kAtomic, 10},
                                          {Kind::kAtomicAck, 10}};
  EXPECT_EQ(kinds, expected);
}

}  // namespace
}  // namespace hicain::wire
