// The headers and records of subnet administration (InfiniBand volume 1, 13.6 and chapter 15).
#pragma once

#include "wire/subnet_attributes.h"

namespace hicain::wire {

// The protocol that carries a table in many MADs.
namespace rmpp {
inline constexpr Field kHeader{192, 96};
inline constexpr Field kVersion{192, 8}, kType{200, 8}, kResponseTime{208, 5}, kIsLast{213, 1},
    kIsFirst{214, 1}, kIsActive{215, 1}, kSegment{224, 32}, kPayloadLength{256, 32}, kWindowLast{256, 32};
enum Type : uint8_t { kData = 1, kAck, kStop, kAbort };
inline constexpr uint8_t kNoResponseTime = 0x1f;
}  // namespace rmpp

namespace sa {
inline constexpr Field kSmKey{288, 64}, kRecordWords{352, 16}, kComponents{384, 64}, kData{448, 1600};
inline constexpr size_t kHeaderSize = 20;
inline constexpr size_t kDataSize = kData.width / 8;
inline constexpr uint16_t kHasMulticast = 1 << 9, kHasCapabilityMatch = 1 << 13;
inline constexpr uint32_t kHasExtendedSpeeds = 1 << 7, kHasSendOnlyFullMembers = 1 << 12;
enum Selector : uint8_t { kGreater, kLess, kExactly, kBest };
}  // namespace sa

// Large enough for any record.
using Record = Block<sa::kDataSize>;

// Each record lists its components in the order of their bits in a query's mask. All but paths and members
// begin with a LID.
inline constexpr Field kRecordLid{0, 16};

namespace node_record {
inline constexpr uint16_t kId = 0x11;
inline constexpr size_t kSize = 112;
inline constexpr Field kInfo{32, 320}, kDescription{352, 512};
inline constexpr auto kComponents = std::to_array<Field>({kRecordLid,
                                                          {16, 16},
                                                          {32, 8},
                                                          {40, 8},
                                                          {48, 8},
                                                          {56, 8},
                                                          {64, 64},
                                                          {128, 64},
                                                          {192, 64},
                                                          {256, 16},
                                                          {272, 16},
                                                          {288, 32},
                                                          {320, 8},
                                                          {328, 24},
                                                          kDescription});
}  // namespace node_record

namespace port_record {
inline constexpr uint16_t kId = 0x12;
inline constexpr size_t kSize = 72;
inline constexpr Field kPort{16, 8}, kOptions{24, 8}, kInfo{32, 512};
inline constexpr Field kCapabilities = port_info::kCapabilities.within(kInfo);
// A query may name only the first few of PortInfo's fields.
inline constexpr auto kComponents = std::to_array<Field>({kRecordLid,
                                                          kPort,
                                                          kOptions,
                                                          {32, 64},
                                                          {96, 64},
                                                          {160, 16},
                                                          {176, 16},
                                                          kCapabilities,
                                                          {224, 16},
                                                          {240, 16},
                                                          {256, 8},
                                                          {264, 8},
                                                          {272, 8},
                                                          {280, 8},
                                                          {288, 4},
                                                          {292, 4},
                                                          {296, 4}});
// In the modifier: match the ports that have the given capabilities, whatever else they have.
inline constexpr uint32_t kMatchCapabilityBits = 1U << 31;
}  // namespace port_record

namespace switch_record {
inline constexpr uint16_t kId = 0x14;
inline constexpr size_t kSize = 24;
inline constexpr Field kInfo{32, 160};
inline constexpr std::array kComponents{kRecordLid};
}  // namespace switch_record

// The records that hold one block of a table.
inline constexpr size_t kBlockRecordSize = 72;
inline constexpr Field kRecordBlock{64, 512};

namespace linear_record {
inline constexpr uint16_t kId = 0x15;
inline constexpr Field kBlock{16, 16};
inline constexpr std::array kComponents{kRecordLid, kBlock};
}  // namespace linear_record

namespace multicast_record {
inline constexpr uint16_t kId = 0x17;
inline constexpr Field kPosition{16, 4}, kBlock{23, 9};
inline constexpr std::array kComponents{kRecordLid, kPosition, Field{20, 3}, kBlock};
}  // namespace multicast_record

namespace guid_record {
inline constexpr uint16_t kId = 0x30;
inline constexpr std::array kComponents{kRecordLid, Field{16, 8}, Field{24, 8}, Field{32, 32}, Field{64, 64}};
}  // namespace guid_record

namespace pkey_record {
inline constexpr uint16_t kId = 0x33;
inline constexpr Field kPort{32, 8};
inline constexpr std::array kComponents{kRecordLid, Field{16, 16}, kPort};
}  // namespace pkey_record

namespace sm_record {
inline constexpr uint16_t kId = 0x18;
inline constexpr size_t kSize = 32;
inline constexpr Field kInfo{32, 168};
inline constexpr auto kComponents =
    std::to_array<Field>({kRecordLid, {16, 16}, {32, 64}, {96, 64}, {160, 32}, {192, 4}, {196, 4}});
}  // namespace sm_record

namespace link_record {
inline constexpr uint16_t kId = 0x20;
inline constexpr size_t kSize = 8;
inline constexpr Field kFromPort{16, 8}, kToPort{24, 8}, kToLid{32, 16};
inline constexpr std::array kComponents{kRecordLid, kFromPort, kToPort, kToLid};
}  // namespace link_record

inline constexpr uint16_t kServiceRecordId = 0x31;
inline constexpr uint16_t kSubscriptionRecordId = 0xf3;

// A value, and the selector before it that says how a query means it.
struct Selected {
  Field selector;
  Field value;
};

namespace path_record {
inline constexpr uint16_t kId = 0x35;
inline constexpr size_t kSize = 64;
inline constexpr Field kServiceHigh{0, 32}, kServiceLow{32, 32}, kDgid{64, 128}, kSgid{192, 128},
    kDlid{320, 16}, kSlid{336, 16}, kRaw{352, 1}, kFlowLabel{356, 20}, kHopLimit{376, 8},
    kTrafficClass{384, 8}, kReversible{392, 1}, kCount{393, 7}, kPkey{400, 16}, kQosClass{416, 12},
    kSl{428, 4};
inline constexpr Selected kMtu{{432, 2}, {434, 6}}, kRate{{440, 2}, {442, 6}}, kLife{{448, 2}, {450, 6}};
inline constexpr std::array kComponents{
    kServiceHigh,   kServiceLow,   kDgid,          kSgid,       kDlid,         kSlid,
    kRaw,           Field{353, 3}, kFlowLabel,     kHopLimit,   kTrafficClass, kReversible,
    kCount,         kPkey,         kQosClass,      kSl,         kMtu.selector, kMtu.value,
    kRate.selector, kRate.value,   kLife.selector, kLife.value, Field{456, 8}};
}  // namespace path_record

namespace member_record {
inline constexpr uint16_t kId = 0x38;
inline constexpr size_t kSize = 56;
inline constexpr Field kMgid{0, 128}, kPortGid{128, 128}, kQkey{256, 32}, kMlid{288, 16},
    kTrafficClass{312, 8}, kPkey{320, 16}, kSl{352, 4}, kFlowLabel{356, 20}, kHopLimit{376, 8},
    kScope{384, 4}, kJoinState{388, 4};
inline constexpr Selected kMtu{{304, 2}, {306, 6}}, kRate{{336, 2}, {338, 6}}, kLife{{344, 2}, {346, 6}};
inline constexpr std::array kComponents{
    kMgid,         kPortGid,   kQkey,          kMlid,       kMtu.selector,  kMtu.value,
    kTrafficClass, kPkey,      kRate.selector, kRate.value, kLife.selector, kLife.value,
    kSl,           kFlowLabel, kHopLimit,      kScope,      kJoinState,     Field{392, 1}};
enum JoinState : uint8_t { kFull = 1, kNonMember = 2, kSendOnly = 4, kSendOnlyFull = 8 };
}  // namespace member_record

}  // namespace hicain::wire
