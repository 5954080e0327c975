// A guest with an adapter, and a small driver that reaches it only by the registers, commands and rings of
// abi/.
#pragma once

#include <deque>
#include <source_location>

#include "pci/function.h"
#include "support/guest_memory.h"
#include "support/plug.h"
#include "support/work.h"

namespace hicain::test {

class Fabric;
class Node;

using Where = std::source_location;

inline constexpr uint32_t kPd = 1;
inline constexpr uint32_t kOtherPd = 2;
inline constexpr uint32_t kQkey = 0x1234;
inline constexpr uint32_t kRemoteAccess = HICAIN_ACCESS_REMOTE_WRITE | HICAIN_ACCESS_REMOTE_READ |
                                          HICAIN_ACCESS_REMOTE_ATOMIC | HICAIN_ACCESS_FLUSH_GLOBAL;
inline constexpr uint32_t kFullAccess = kRemoteAccess | HICAIN_ACCESS_LOCAL_WRITE | HICAIN_ACCESS_MW_BIND;

// Every node has these entries in its GID table.
enum GidIndex : uint8_t { kIpv4, kIpv6, kVlan };
inline constexpr uint16_t kVlanId = 100;

wire::Gid gid_of(uint32_t node, GidIndex index = kIpv4);
hicain_address address_of(uint32_t node, GidIndex index = kIpv4);

struct GuestRing : Area {
  GuestRing(GuestMemory& memory, uint32_t count, uint32_t entry_size)
      : Area(memory, count == 0 ? 0 : sizeof(hicain_ring) + size_t{count} * entry_size),
        entries(count),
        stride(entry_size) {}

  [[nodiscard]] hicain_ring header() const { return get<hicain_ring>(0); }
  [[nodiscard]] size_t slot(uint32_t index) const { return sizeof(hicain_ring) + index % entries * stride; }
  void set_guest_index(uint32_t index) const { put(offsetof(hicain_ring, guest_index), index); }
  void arm(hicain_arm kind) const;
  // Adds an entry and what follows it.
  void produce(std::span<const uint8_t> entry, std::span<const uint8_t> tail = {}) const;

  // Takes the entries that the device has made.
  template <typename Entry>
  [[nodiscard]] std::vector<Entry> consume() const {
    const hicain_ring ring = header();
    std::vector<Entry> taken;
    for (uint32_t at = ring.guest_index; at != ring.device_index; ++at) taken.push_back(get<Entry>(slot(at)));
    set_guest_index(ring.device_index);
    return taken;
  }

  uint32_t entries;
  uint32_t stride;
};

// Starts full of a pattern of its own.
struct Region : Area {
  [[nodiscard]] hicain_sge sge(size_t offset, size_t length) const {
    return {iova + offset, static_cast<uint32_t>(length), key};
  }
  [[nodiscard]] Remote at(size_t offset) const { return {iova + offset, key}; }

  uint32_t key = 0;
  uint64_t iova = 0;
};

struct Cq {
  [[nodiscard]] std::vector<hicain_cqe> poll() const { return ring.consume<hicain_cqe>(); }
  // Lets the fabric settle, and takes the completions, which must be these. Returns the last.
  hicain_cqe expect(const std::vector<Done>& expected, Where where = Where::current()) const;

  Node& node;
  uint32_t number;
  GuestRing ring;
};

struct Srq {
  uint64_t post(const Sges& sges = {}) const;

  Node& node;
  uint32_t number;
  GuestRing ring;
};

struct QpOptions {
  hicain_qp_type type = HICAIN_QPT_RC;
  uint32_t flags = 0;
  uint32_t pd = kPd;
  uint32_t xrcd = 0;
  uint32_t depth = 64;
  uint32_t sges = HICAIN_MAX_SGE;  // that an entry has room for
  Cq* cq = nullptr;                // for both queues; else each gets its own
  Srq* srq = nullptr;
  uint8_t port = 1;  // of a datagram queue pair
  uint16_t pkey_index = 0;
};

struct Link {
  GidIndex gid = kIpv4;
  uint8_t mtu_code = 3;
  uint32_t psn = 100;
  uint8_t timeout = 14;
  uint8_t retry_cnt = 7;
  uint8_t rnr_retry = 7;
  uint8_t min_rnr_timer = 14;  // 1.28 ms
  uint8_t rd_atomic = 16;
  uint8_t traffic_class = 0;
  uint32_t access = kRemoteAccess;
  hicain_qp_state state = HICAIN_QPS_RTS;  // how far to go
  std::optional<hicain_address> path;      // in place of the peer's GID
  uint16_t pkey_index = 0;
};
inline constexpr uint32_t kMtu = 1024;  // unless a Link says otherwise

struct Qp {
  // These return the wr_id, which they choose.
  uint64_t post(Work work) const;
  uint64_t post_recv(const Sges& sges = {}) const;

  hicain_status modify(const hicain_qp_attr& attr, uint32_t mask) const;
  hicain_status move_to(hicain_qp_state next) const;
  [[nodiscard]] hicain_qp_attr query() const;
  [[nodiscard]] unsigned state() const { return query().state; }
  void connect(uint32_t peer_node, uint32_t peer_qpn, const Link& link = {}) const;

  Node& node;
  uint32_t number;
  GuestRing sq;
  GuestRing rq;
  Cq* send_cq;
  Cq* recv_cq;
};

void connect(const Qp& one, const Qp& other, const Link& link = {});

class Node {
 public:
  Node(Fabric& owner, Cable& cable, uint32_t node_number, Cable* second_cable = nullptr);
  // Resets the device, and starts it as a driver that has just been loaded does.
  void restart();

  hicain_status run(hicain_opcode opcode, uint32_t id, hicain_command& command);
  hicain_status run(hicain_opcode opcode, uint32_t id, const hicain_command& command = {});
  // As run(), for a command that must succeed.
  hicain_command must(hicain_opcode opcode, uint32_t id, hicain_command command = {});
  uint64_t counter(hicain_counter which, uint32_t port = 1) {
    return must(HICAIN_CMD_QUERY_COUNTERS, port).counters[which];
  }
  // Valid until two more have been made.
  hicain_buffer describe(const Area& area);
  hicain_ring_spec describe(const GuestRing& ring);

  Region make_region(size_t size, uint32_t access = kFullAccess, uint32_t pd = kPd);
  uint32_t make_key(hicain_key_kind kind, uint32_t access = 0, uint32_t pd = kPd);
  uint32_t make_ah(const hicain_address& address, uint32_t pd = kPd);
  Cq& make_cq(uint32_t entries = 256);
  Srq& make_srq(uint32_t entries = 64, hicain_cmd_srq spec = {.pd = kPd});
  Qp& make_qp(const QpOptions& options = {});
  // Ready to send.
  Qp& make_datagram_qp(QpOptions options = {.type = HICAIN_QPT_UD});

  void ring_if_wanted(const GuestRing& ring, uint64_t doorbell, uint64_t value = 0);
  // The events whose interrupt has come.
  std::vector<hicain_event> take_events();
  // Lets the fabric settle, and takes the events, which must be these.
  void expect_events(const std::vector<hicain_event>& expected, Where where = Where::current());
  bool take_interrupt(hicain_vector vector);

  // One batch. Fails the test if the device claims to be idle and is not.
  bool poll(Time now);

  Fabric& fabric;
  uint32_t number;
  GuestMemory memory;
  Plug plug;
  pci::Function device;
  GuestRing event_ring;
  uint64_t last_wr_id = 1000;
  uint64_t doorbells = 0;
  std::function<void(const hicain_command&)> on_command;

 private:
  uint32_t next_key() { return ++last_id_ << HICAIN_KEY_INDEX_SHIFT | 0x5a; }

  Area mailbox_;
  std::array<Area, 2> lists_;
  unsigned lists_made_ = 0;
  uint32_t last_id_ = 1;
  uint32_t interrupts_ = 0;
  std::deque<Cq> cqs_;
  std::deque<Srq> srqs_;
  std::deque<Qp> qps_;
};

}  // namespace hicain::test
