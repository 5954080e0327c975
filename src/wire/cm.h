// The messages of communication management (InfiniBand volume 1, chapter 12), and the header that IP
// addressing puts in their private data (annex A11).
#pragma once

#include "wire/mad.h"

namespace hicain::wire::cm {

inline constexpr MadClass kClass{0x07};
inline constexpr uint8_t kClassVersion = 2;
inline constexpr Method kSend{0x03};

enum Id : uint16_t { kReq = 0x10, kMra, kRej, kRep, kRtu, kDreq, kDrep, kSidrReq, kSidrRep };

// The specification counts from the end of the MAD header.
constexpr Field at(unsigned byte, unsigned bit, uint16_t width) {
  return {static_cast<uint16_t>((24 + byte) * 8 + bit), width};
}
constexpr Field rest_from(unsigned byte) {
  return at(byte, 0, (kMadSize - 24 - byte) * 8);
}

// Every message begins with the first, which SIDR calls the request's ID. All but requests have the second.
inline constexpr Field kLocalId = at(0, 0, 32), kRemoteId = at(4, 0, 32);
// What an MRA or a REJ answers.
inline constexpr Field kSubject = at(8, 0, 2);
enum Subject : uint8_t { kOfReq, kOfRep, kOfOther };

// What a REQ and a REP both say of their sender.
struct Offer {
  Field guid, qpn, psn, responder_resources, initiator_depth, flow_control, rnr_retries, srq, private_data;
  std::array<Field, 3> vendor;  // from the most significant byte
};

namespace req {
inline constexpr Offer kOffer{.guid = at(16, 0, 64),
                              .qpn = at(32, 0, 24),
                              .psn = at(44, 0, 24),
                              .responder_resources = at(35, 0, 8),
                              .initiator_depth = at(39, 0, 8),
                              .flow_control = at(43, 7, 1),
                              .rnr_retries = at(50, 5, 3),
                              .srq = at(51, 4, 1),
                              .private_data = rest_from(140),
                              .vendor = {at(5, 0, 8), at(6, 0, 8), at(7, 0, 8)}};
inline constexpr Field kService = at(8, 0, 64), kRemoteResponseTime = at(43, 0, 5), kTransport = at(43, 5, 2),
                       kLocalResponseTime = at(47, 0, 5), kRetries = at(47, 5, 3), kPkey = at(48, 0, 16),
                       kMtu = at(50, 0, 4), kCmRetries = at(51, 0, 4), kExtendedTransport = at(51, 5, 3);
// The primary path.
inline constexpr Field kLocalLid = at(52, 0, 16), kRemoteLid = at(54, 0, 16), kLocalGid = at(56, 0, 128),
                       kRemoteGid = at(72, 0, 128), kFlowLabel = at(88, 0, 20), kRate = at(91, 2, 6),
                       kTrafficClass = at(92, 0, 8), kHopLimit = at(93, 0, 8), kSl = at(94, 0, 4),
                       kSubnetLocal = at(94, 4, 1), kAckTimeout = at(95, 0, 5);
enum Transport : uint8_t { kRc, kUc };
}  // namespace req

namespace rep {
inline constexpr Offer kOffer{.guid = at(28, 0, 64),
                              .qpn = at(12, 0, 24),
                              .psn = at(20, 0, 24),
                              .responder_resources = at(24, 0, 8),
                              .initiator_depth = at(25, 0, 8),
                              .flow_control = at(26, 7, 1),
                              .rnr_retries = at(27, 0, 3),
                              .srq = at(27, 3, 1),
                              .private_data = rest_from(36),
                              .vendor = {at(15, 0, 8), at(19, 0, 8), at(23, 0, 8)}};
inline constexpr Field kAckDelay = at(26, 0, 5);
}  // namespace rep

namespace mra {
inline constexpr Field kServiceTime = at(9, 0, 5);
}  // namespace mra

namespace rej {
inline constexpr Field kInfoLength = at(9, 0, 7), kReason = at(10, 0, 16), kPrivateData = rest_from(84);
inline constexpr Field kGuid = at(12, 0, 64);  // the additional information of a timeout
enum Reason : uint16_t {
  kTimeout = 4,
  kInvalidService = 8,
  kInvalidTransport = 9,
  kStaleConnection = 10,
  kInvalidGid = 12,
  kInvalidMtu = 26,
  kConsumer = 28,
  kVendorOption = 35,
};
}  // namespace rej

namespace dreq {
inline constexpr Field kRemoteQpn = at(8, 0, 24);
}  // namespace dreq

namespace sidr_req {
inline constexpr Field kPkey = at(4, 0, 16), kService = at(8, 0, 64), kPrivateData = rest_from(16);
}  // namespace sidr_req

namespace sidr_rep {
inline constexpr Field kStatus = at(4, 0, 8), kQpn = at(8, 0, 24), kService = at(12, 0, 64),
                       kQkey = at(20, 0, 32), kPrivateData = rest_from(96);
enum Status : uint8_t { kValid, kUnsupported, kRejected };
}  // namespace sidr_rep

// An IPv4 address is the last four bytes of its field, after zeros.
namespace ip {
using Header = Block<36>;
inline constexpr Field kVersion{0, 8}, kIpVersion{8, 4}, kSourcePort{16, 16}, kSource{32, 128},
    kDestination{160, 128};
}  // namespace ip

}  // namespace hicain::wire::cm
