// Frames that we make parse back to what they were made from, and damaged ones are told apart.
#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "wire/icrc.h"

namespace hicain::wire {
namespace {

using Bytes = std::vector<uint8_t>;

Route route_over(bool ipv4, bool tagged) {
  const auto gid = [&](uint8_t host) {
    const std::array<uint8_t, 16> address{0xfd, 0, 0, host};
    return ipv4 ? Gid::from_ipv4(address.data()) : Gid{address};
  };
  return {.dmac = {2, 0, 0, 0, 0, 2},
          .smac = {2, 0, 0, 0, 0, 1},
          .tci = tagged ? std::optional<uint16_t>(0x2064) : std::nullopt,
          .sgid = gid(1),
          .dgid = gid(2),
          .traffic_class = 0x68,
          .hop_limit = 64,
          .flow_label = 0x12345,
          .source_port = 0xc001};
}

Bytes make_frame(const Route& route, Transport header, const Bytes& payload) {
  const Envelope envelope(route);
  Bytes frame(envelope.frame_size(header, payload.size()), 0xee);
  std::ranges::copy(payload, envelope.emit(header, payload.size(), frame).begin());
  seal(frame);
  return frame;
}

Parsed classify(const Bytes& frame) {
  Packet packet;
  return parse_roce(frame, packet);
}

bool accepted(const Bytes& frame) {
  Packet packet;
  return parse_roce(frame, packet) == Parsed::kRoce && icrc_is_right(packet, frame);
}

// Random in every field that the opcode has.
Transport random_header(uint8_t opcode, std::mt19937_64& random) {
  const OpcodeInfo& info = kOpcodes[opcode];
  const auto field = [&](unsigned traits, uint64_t mask = UINT64_MAX) {
    return info.has(traits) ? random() & mask : 0;
  };
  Transport header{.opcode = opcode, .solicited = random() % 2 == 0, .ack_request = random() % 2 == 0};
  header.pkey = random();
  header.dest_qp = static_cast<Qpn>(random() & kMask24);
  header.psn = Psn(random());
  header.srqn = field(kXrcEth, kMask24);
  header.qkey = field(kDeth);
  header.src_qp = static_cast<Qpn>(field(kDeth, kMask24));
  header.flush_type = field(kFeth, 15);
  header.flush_level = field(kFeth, 3);
  header.va = field(kReth | kAtomicEth);
  header.rkey = static_cast<Key>(field(kReth | kAtomicEth));
  header.dma_length = field(kReth);
  header.swap_add = field(kAtomicEth);
  header.compare = field(kAtomicEth);
  header.syndrome = field(kAeth);
  header.msn = field(kAeth, kMask24);
  header.original = field(kAtomicAckEth);
  header.immediate = field(kImmDt | kIeth);
  return header;
}

TEST(Roce, EveryOpcodeSurvivesARoundTrip) {
  std::mt19937_64 random(1);
  for (unsigned round = 0; round < 4 * 256; ++round) {
    SCOPED_TRACE(round);
    const Route route = route_over((round & 256) != 0, (round & 512) != 0);
    Transport header = random_header(round % 256, random);
    Bytes payload(random() % 70);
    std::ranges::generate(payload, std::ref(random));
    header.pad = pad_for(payload.size());

    Bytes frame = make_frame(route, header, payload);
    const Bytes pad(frame.end() - kIcrcSize - header.pad, frame.end() - kIcrcSize);
    frame.resize(frame.size() + round % 3);  // as Ethernet pads a short frame
    Packet packet;
    ASSERT_EQ(parse_roce(frame, packet), Parsed::kRoce);
    EXPECT_TRUE(packet.transport == header && std::ranges::equal(packet.payload, payload));
    EXPECT_TRUE(packet.sgid == route.sgid && packet.dgid == route.dgid && packet.ethernet.tci == route.tci);
    EXPECT_TRUE(packet.ethernet.dst == route.dmac && packet.ethernet.src == route.smac);
    EXPECT_TRUE(icrc_is_right(packet, frame) && pad == Bytes(header.pad));
    EXPECT_EQ(traffic_class_of(packet.ethernet, frame), route.traffic_class);
  }
}

TEST(Roce, HeaderSizesAreThoseOfTheSpecification) {
  const std::vector<std::pair<uint8_t, unsigned>> sizes{
      {0x04, 12}, {0x05, 16}, {0x06, 28}, {0x0b, 32}, {0x0c, 28}, {0x0d, 16}, {0x0e, 12},
      {0x11, 16}, {0x12, 24}, {0x13, 40}, {0x17, 16}, {0x1c, 32}, {0x1d, 28}, {0x2a, 28},
      {0x64, 20}, {0x65, 24}, {0xa4, 16}, {0xb1, 16}, {0xb4, 44}};
  for (const auto& [opcode, size] : sizes) EXPECT_EQ(kOpcodes[opcode].header_size, size) << +opcode;
  for (const uint8_t reserved : {0x15, 0x1f, 0x2c, 0x31, 0x44, 0x60, 0x6a, 0x80, 0xc0}) {
    EXPECT_EQ(kOpcodes[reserved].kind, Kind::kUnknown) << +reserved;
  }
}

TEST(Roce, NoTruncatedFrameParses) {
  for (const bool ipv4 : {true, false}) {
    const Bytes frame = make_frame(route_over(ipv4, true), {.opcode = 0x0b}, Bytes(5));
    for (auto end = frame.begin(); end != frame.end(); ++end) {
      EXPECT_NE(classify(Bytes(frame.begin(), end)), Parsed::kRoce);
    }
  }
}

TEST(Roce, OtherTrafficIsNotMistakenForMalformedRoce) {
  constexpr size_t kIp = kEthernetHeaderSize;
  constexpr size_t kUdp = kIp + kIpv4HeaderSize;
  constexpr size_t kBth = kUdp + kUdpHeaderSize;
  const auto with = [](size_t at, uint8_t value) {
    Bytes frame = make_frame(route_over(true, false), {.opcode = 0x04}, {});
    frame[at] = value;
    return classify(frame);
  };
  EXPECT_EQ(with(13, 0x06), Parsed::kOther) << "ARP";
  EXPECT_EQ(with(kIp + 6, 0x20), Parsed::kOther) << "a fragment";
  EXPECT_EQ(with(kIp + 9, 6), Parsed::kOther) << "TCP";
  EXPECT_EQ(with(kUdp + 3, 0), Parsed::kOther) << "another port";
  EXPECT_EQ(with(kIp + 8, 1), Parsed::kMalformed) << "the IP checksum";
  EXPECT_EQ(with(kUdp + 5, 20), Parsed::kMalformed) << "the UDP length";
  EXPECT_EQ(with(kBth, 0x0a), Parsed::kMalformed) << "no room for the RETH";
  EXPECT_EQ(with(kBth + 1, 0x01), Parsed::kMalformed) << "the transport version";
  EXPECT_EQ(with(kBth + 1, 0x30), Parsed::kMalformed) << "a pad without a payload";
}

TEST(Icrc, OnlyTheVariantFieldsMayChange) {
  const Bytes frame = make_frame(route_over(false, false), {.opcode = 0x0a}, Bytes(5));
  std::vector<size_t> unprotected;
  for (size_t at = kEthernetHeaderSize; at < frame.size(); ++at) {
    Bytes changed = frame;
    changed[at] ^= 1;
    if (accepted(changed)) unprotected.push_back(at - kEthernetHeaderSize);
  }
  // Traffic class and flow label, hop limit, UDP checksum, and the BTH's congestion bits.
  EXPECT_EQ(unprotected, (std::vector<size_t>{0, 1, 2, 3, 7, 46, 47, 52}));
}

TEST(Psn, DistancesTakeTheShorterWayRound) {
  EXPECT_EQ((Psn(kMask24) + 3).value(), 2);
  EXPECT_EQ((Psn(1) - 2U).value(), kMask24);
  EXPECT_EQ(Psn(2) - Psn(kMask24), 3);
  EXPECT_EQ(Psn(kMask24) - Psn(2), -3);
  EXPECT_EQ(Psn(0x7fffff) - Psn(0), 0x7fffff);
  EXPECT_EQ(Psn(0x800000) - Psn(0), -0x800000);
}

TEST(Ecn, AMarkKeepsBothChecksumsRight) {
  for (unsigned variant = 0; variant < 4 * 256; ++variant) {
    Route route = route_over((variant & 1) != 0, (variant & 2) != 0);
    route.traffic_class = variant / 4;
    const Envelope envelope(route);
    Transport header{.opcode = opcode(Service::kRc, Op::kSendOnly)};
    Bytes frame(envelope.frame_size(header, variant));
    envelope.emit(header, variant, frame);
    seal(frame);

    const unsigned ecn = route.traffic_class & kEcnMask;
    EXPECT_EQ(mark_congestion(frame), ecn == 1 || ecn == 2);
    Packet packet;
    ASSERT_EQ(parse_roce(frame, packet), Parsed::kRoce);
    EXPECT_TRUE(icrc_is_right(packet, frame));
    EXPECT_EQ(packet.met_congestion(), ecn != kNotEct);
    EXPECT_EQ(*traffic_class_of(packet.ethernet, frame) >> 2, route.traffic_class >> 2);
  }
}

}  // namespace
}  // namespace hicain::wire
