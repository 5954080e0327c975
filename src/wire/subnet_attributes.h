// The attributes of subnet and performance management (InfiniBand volume 1, 14.2.5 and 16.1.3).
#pragma once

#include "wire/mad.h"

namespace hicain::wire {

enum class NodeType : uint8_t { kAdapter = 1, kSwitch = 2 };
// Zero in a Set asks for no change.
enum class PortState : uint8_t { kDown = 1, kInit, kArmed, kActive };
enum class PhysicalState : uint8_t { kSleep = 1, kPolling, kDisabled, kLinkUp = 5 };

enum class Mtu : uint8_t { k256 = 1, k512, k1024, k2048, k4096 };
constexpr size_t bytes_of(Mtu mtu) {
  return size_t{128} << static_cast<unsigned>(mtu);
}

namespace notice {
inline constexpr uint16_t kId = 0x02;
inline constexpr Field kIsGeneric{0, 1}, kType{1, 7}, kProducer{8, 24}, kTrap{32, 16}, kIssuerLid{48, 16};
enum Type : uint8_t { kUrgent = 1, kSecurity = 2, kInformation = 4 };
enum Trap : uint16_t {
  kLinkStateChange = 128,
  kLocalChange = 144,
  kBadMkey = 256,
  kBadPkey = 257,
  kBadQkey = 258,
  kBadPkeyAtSwitch = 259,
};
// The details of trap 128
inline constexpr Field kSwitchLid{80, 16};
// Of 144
inline constexpr Field kChangedLid{96, 16}, kOtherChanges{127, 1}, kCapabilities{128, 32},
    kDescriptionChanged{175, 1};
// Of 256, after kSlid
inline constexpr Field kSmpMethod{128, 8}, kSmpAttribute{144, 16}, kSmpModifier{160, 32}, kSmpMkey{192, 64};
// Of 257, 258 and 259
inline constexpr Field kSlid{96, 16}, kDlid{112, 16};
struct PacketFields {
  Field key, sl, source_qp, dest_qp, sgid, dgid;
};
inline constexpr PacketFields kAtEndPort{{128, 32}, {160, 4}, {168, 24}, {200, 24}, {224, 128}, {352, 128}};
inline constexpr PacketFields kAtSwitch{{128, 16}, {144, 4}, {152, 24}, {184, 24}, {208, 128}, {336, 128}};
// Of 259
inline constexpr Field kValidDetails{80, 16}, kEnforcingLid{464, 16}, kEnforcingPort{480, 8};
}  // namespace notice

namespace node_description {
inline constexpr uint16_t kId = 0x10;
}

namespace node_info {
inline constexpr uint16_t kId = 0x11;
inline constexpr Field kBaseVersion{0, 8}, kClassVersion{8, 8}, kType{16, 8}, kPorts{24, 8},
    kSystemGuid{32, 64}, kNodeGuid{96, 64}, kPortGuid{160, 64}, kPartitionCap{224, 16}, kDevice{240, 16},
    kRevision{256, 32}, kLocalPort{288, 8}, kVendor{296, 24};
}  // namespace node_info

namespace switch_info {
inline constexpr uint16_t kId = 0x12;
inline constexpr Field kLinearCap{0, 16}, kMulticastCap{32, 16}, kLinearTop{48, 16}, kLifeTime{88, 5},
    kPortStateChange{93, 1}, kPartitionCap{112, 16}, kInboundEnforcementCap{128, 1},
    kOutboundEnforcementCap{129, 1};
}  // namespace switch_info

namespace guid_info {
inline constexpr uint16_t kId = 0x14;
inline constexpr Field kGuid{0, 64};
}  // namespace guid_info

namespace port_info {
inline constexpr uint16_t kId = 0x15;
inline constexpr Field kMkey{0, 64}, kGidPrefix{64, 64}, kLid{128, 16}, kSmLid{144, 16},
    kCapabilities{160, 32}, kMkeyLease{208, 16}, kLocalPort{224, 8}, kWidthEnabled{232, 8},
    kWidthSupported{240, 8}, kWidthActive{248, 8}, kSpeedSupported{256, 4}, kState{260, 4},
    kPhysicalState{264, 4}, kDownDefault{268, 4}, kMkeyProtection{272, 2}, kLmc{277, 3}, kSpeedActive{280, 4},
    kSpeedEnabled{284, 4}, kNeighborMtu{288, 4}, kSmSl{292, 4}, kVlCap{296, 4}, kVlHighLimit{304, 8},
    kArbitrationHighCap{312, 8}, kArbitrationLowCap{320, 8}, kMtuCap{332, 4}, kVlStallCount{336, 3},
    kHeadOfQueueLife{339, 5}, kOperationalVls{344, 4}, kEnforceInbound{348, 1}, kEnforceOutbound{349, 1},
    kMkeyViolations{352, 16}, kPkeyViolations{368, 16}, kQkeyViolations{384, 16}, kGuidCap{400, 8},
    kClientReregister{408, 1}, kSubnetTimeout{411, 5}, kResponseTime{419, 5}, kPhysicalErrorLimit{424, 4},
    kOverrunLimit{428, 4}, kExtendedSpeedActive{496, 4}, kExtendedSpeedSupported{500, 4},
    kExtendedSpeedEnabled{507, 5};
enum Capability : uint32_t {
  kIsSm = 1U << 1,
  kHasTraps = 1U << 3,
  kHasSlMapping = 1U << 6,
  kHasSystemGuid = 1U << 11,
  kHasSwitchPkeyTrap = 1U << 12,
  kHasExtendedSpeeds = 1U << 14,
  kHasCapabilityNotice = 1U << 22,
  kHasClientReregistration = 1U << 25,
  kHasOtherChangesNotice = 1U << 26,
};
}  // namespace port_info

namespace pkey_table {
inline constexpr uint16_t kId = 0x16;
inline constexpr Field kPkey{0, 16};
}  // namespace pkey_table

namespace sl_to_vl {
inline constexpr uint16_t kId = 0x17;
inline constexpr Field kTable{0, 64};
}  // namespace sl_to_vl

namespace vl_arbitration {
inline constexpr uint16_t kId = 0x18;
inline constexpr Field kEntry{0, 16};  // the VL in the high byte, and its weight in the low
inline constexpr uint32_t kLowBlock = 1, kHighBlock = 3;
}  // namespace vl_arbitration

namespace linear_table {
inline constexpr uint16_t kId = 0x19;
inline constexpr size_t kBlockSize = 64;
}  // namespace linear_table

namespace multicast_table {
inline constexpr uint16_t kId = 0x1b;
inline constexpr size_t kBlockSize = 32;
inline constexpr Field kPortMask{0, 16};
}  // namespace multicast_table

namespace sm_info {
inline constexpr uint16_t kId = 0x20;
inline constexpr Field kGuid{0, 64}, kActivity{128, 32}, kPriority{160, 4}, kState{164, 4};
inline constexpr uint8_t kMaster = 3;
}  // namespace sm_info

namespace port_counters {
inline constexpr uint16_t kId = 0x12;
inline constexpr uint16_t kExtendedId = 0x1d;
// Both attributes begin alike. Only the first has the second selector.
inline constexpr Field kPortSelect{8, 8}, kCounterSelect{16, 16}, kCounterSelect2{144, 8};
inline constexpr uint8_t kAllPorts = 0xff;
enum Capability : uint16_t { kHasAllPorts = 1 << 8, kHasExtendedWidth = 1 << 9, kHasXmitWait = 1 << 12 };
}  // namespace port_counters

}  // namespace hicain::wire
