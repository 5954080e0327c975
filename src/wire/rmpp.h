// Which management classes use RMPP, and where their data begins.
#pragma once

#include "wire/admin_records.h"

namespace hicain::wire {

inline constexpr size_t kMadHeaderSize = 24;

// These classes name their vendor.
constexpr bool has_oui(MadClass of_class) {
  return of_class >= MadClass{0x30} && of_class <= MadClass{0x4f};
}
inline constexpr Field kVendorOui{296, 24};

namespace rmpp {
inline constexpr Field kStatus{216, 8};
// What follows the RMPP header: the header of the class, and then data.
inline constexpr size_t kPayloadOffset = 36;
inline constexpr size_t kPayloadSize = kMadSize - kPayloadOffset;

constexpr size_t data_offset(MadClass of_class) {
  constexpr MadClass kDevices{0x06}, kDeviceAdministration{0x10}, kBootInformation{0x12};
  if (of_class == MadClass::kAdministration) return kPayloadOffset + sa::kHeaderSize;
  if (of_class == kDevices || of_class == kDeviceAdministration || of_class == kBootInformation) return 64;
  return has_oui(of_class) ? 40 : kMadHeaderSize;
}
constexpr bool is_used_by(MadClass of_class) {
  return data_offset(of_class) != kMadHeaderSize;
}
}  // namespace rmpp

}  // namespace hicain::wire
