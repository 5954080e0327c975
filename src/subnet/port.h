// One InfiniBand port as management has set it up. The data path reads these very tables.
#pragma once

#include <array>
#include <optional>

#include "subnet/datagram.h"
#include "wire/subnet_attributes.h"

namespace hicain::subnet {

// An adapter's ports count from 1. So do a switch's, whose port 0 is its own.
using PortNumber = uint8_t;
inline constexpr PortNumber kMaxPorts = 254;
inline constexpr PortNumber kNoPort = 255;

inline constexpr size_t kPkeys = 32;
inline constexpr size_t kGuids = 8;

// Every link calls itself 4X EDR, whatever it carries.
inline constexpr uint8_t kWidth4x = 2;
inline constexpr uint8_t kRate100Gbps = 16;

// About a second, as a power of two times 4.096 µs. An agent answers at once, but the host may be busy.
inline constexpr uint8_t kResponseTime = 18;

// Four bits for each SL, with SL 0 at the top. At first SL n has VL n modulo 8.
struct SlToVl {
  uint64_t table = 0x0123'4567'0123'4567;

  [[nodiscard]] uint8_t operator[](uint8_t sl) const { return table >> (60 - 4 * (sl & 15)) & 15; }
};

// The owner of the port counts. Performance management reads, and keeps its own record of resets.
struct Counters {
  struct Traffic {
    uint64_t words = 0;
    uint64_t packets = 0;
    uint64_t multicast_packets = 0;

    void count(size_t frame_size, bool multicast, uint32_t frames = 1) {
      words += frame_size / 4 * frames;
      packets += frames;
      multicast_packets += multicast ? 1 : 0;
    }
  };

  Traffic xmit;
  Traffic rcv;
  uint64_t link_downed = 0;  // The agent counts this one.
  uint64_t rcv_errors = 0;   // A bad CRC, length or VL.
  uint64_t rcv_relay_errors = 0;
  uint64_t xmit_discards = 0;
  uint64_t xmit_constraint_errors = 0;
  uint64_t rcv_constraint_errors = 0;
  uint64_t vl15_dropped = 0;
  uint64_t xmit_wait = 0;
};

struct Port {
  wire::PortState state = wire::PortState::kDown;
  bool link_up = false;   // As the owner last said.
  bool disabled = false;  // It stays down, whatever its cable does.
  wire::Mtu mtu = wire::Mtu::k4096;
  uint8_t vls = kDataVls;  // How many data VLs are in use.
  bool enforce_inbound = false;
  bool enforce_outbound = false;
  std::array<uint16_t, kPkeys> pkeys{wire::kDefaultPkey};
  SlToVl sl_to_vl;  // An adapter's. A switch has one for each pair of ports.
  Counters counters;

  // These are only for end ports: those of an adapter, and port 0 of a switch.
  wire::Lid lid{};
  uint8_t lmc = 0;
  wire::Lid sm_lid{};
  uint8_t sm_sl = 0;
  uint8_t subnet_timeout = 0;
  bool manager_is_remote = false;  // It was last configured from the cable.
  uint32_t capabilities = 0;
  uint64_t gid_prefix = wire::kDefaultGidPrefix;
  std::array<uint64_t, kGuids> guids{};
  uint16_t mkey_violations = 0;
  uint16_t pkey_violations = 0;
  uint16_t qkey_violations = 0;

  [[nodiscard]] wire::PhysicalState physical_state() const {
    if (disabled) return wire::PhysicalState::kDisabled;
    return link_up ? wire::PhysicalState::kLinkUp : wire::PhysicalState::kPolling;
  }
  // SMPs pass in any state but Down.
  [[nodiscard]] bool sends_data() const { return state == wire::PortState::kActive; }
  [[nodiscard]] bool receives_data() const { return state >= wire::PortState::kArmed; }

  [[nodiscard]] bool owns(wire::Lid dlid) const {
    return lid != wire::Lid{} && number(dlid) >> lmc == number(lid) >> lmc;
  }
  [[nodiscard]] wire::Gid gid(size_t index) const { return wire::Gid::from(gid_prefix, guids[index]); }
  // The adapter's VL for an SL. A packet that has none is discarded.
  [[nodiscard]] std::optional<uint8_t> vl_for(uint8_t sl) const {
    return sl_to_vl[sl] < vls ? std::optional(sl_to_vl[sl]) : std::nullopt;
  }
  // The entry that accepts a packet's P_Key.
  [[nodiscard]] std::optional<size_t> pkey_index(uint16_t pkey) const {
    for (size_t index = 0; index < kPkeys; ++index) {
      if (wire::pkeys_match(pkeys[index], pkey)) return index;
    }
    return std::nullopt;
  }
  // The built-in manager shares node 1's LID, so a MAD for it must not be looped back.
  [[nodiscard]] bool sends_to_cable(wire::Lid dlid, const wire::Mad& mad) const {
    return !owns(dlid) || (dlid == sm_lid && manager_is_remote && is_for_manager(mad));
  }
};

// What the owner of a port has yet to act on.
enum Change : unsigned {
  kStateChanged = 1 << 0,
  kLidChanged = 1 << 1,  // or the LMC
  kManagerChanged = 1 << 2,
  kPkeysChanged = 1 << 3,
  kGidsChanged = 1 << 4,
  kVlsChanged = 1 << 5,  // the SL-to-VL table, or the VLs in use
  kReregister = 1 << 6,
  // Management has reset, disabled or enabled the link. The far end should see it drop, and come back unless
  // the port is disabled.
  kRetrain = 1 << 7,
};

}  // namespace hicain::subnet
