// The adapter's limits and a port's state, in the terms of Linux's RDMA core.
#include "host/attributes.h"

#include "hicain/device.h"
#include "host/device.h"
#include "wire/bytes.h"

namespace hicain::host {
namespace {

constexpr std::array<uint16_t, 3> kVersion{HICAIN_VERSION_NUMBERS};
// Newer than some of the headers that we build with.
constexpr uint64_t kFlushGlobal = uint64_t{1} << 38;
constexpr uint64_t kAtomicWrite = uint64_t{1} << 40;
constexpr uint32_t kSupportsCm = 1 << 16;
constexpr uint32_t kIpBasedGids = 1 << 26;

struct Speed {
  BitRate most;
  uint8_t width;
  uint8_t lane_speed;
  std::string_view text;
};

// How Linux fits an Ethernet rate to InfiniBand's widths and speeds.
constexpr std::array<Speed, 9> kSpeeds{{
    {1 * kGbps, 1, 1, "2.5 Gb/sec (1X SDR)"},
    {10 * kGbps, 1, 8, "10 Gb/sec (1X FDR10)"},
    {20 * kGbps, 2, 2, "20 Gb/sec (4X DDR)"},
    {25 * kGbps, 1, 32, "25 Gb/sec (1X EDR)"},
    {40 * kGbps, 2, 8, "40 Gb/sec (4X FDR10)"},
    {50 * kGbps, 16, 32, "50 Gb/sec (2X EDR)"},
    {100 * kGbps, 2, 32, "100 Gb/sec (4X EDR)"},
    {200 * kGbps, 2, 64, "200 Gb/sec (4X HDR)"},
    {UINT64_MAX, 2, 128, "400 Gb/sec (4X NDR)"},
}};

// An InfiniBand port must agree with its PortInfo.
const Speed& speed_of(const Port& port) {
  const BitRate rate = port.is_infiniband() || port.rate() == 0 ? kNominalRate : port.rate();
  return *std::ranges::lower_bound(kSpeeds, rate, {}, &Speed::most);
}

void read_performance(const Port& port, uint16_t attribute,
                      std::initializer_list<std::pair<std::string_view, wire::Field>> fields,
                      std::vector<Counter>& counters) {
  auto mad = wire::Mad::request(wire::MadClass::kPerformance, wire::Method::kGet, attribute);
  mad.set(wire::port_counters::kPortSelect.within(wire::mad::kPerformanceData), port.number());
  hicain_cmd_mad request{};
  std::ranges::copy(mad.bytes, std::begin(request.bytes));
  port.device().adapter().management().process(port.rdma(), request);
  mad.bytes = std::to_array(request.bytes);
  for (const auto& [name, field] : fields) {
    counters.push_back({name, mad.get(field.within(wire::mad::kPerformanceData))});
  }
}

}  // namespace

std::string firmware_version() {
  return std::to_string(kVersion[0]) + "." + std::to_string(kVersion[1]) + "." + std::to_string(kVersion[2]);
}

uint64_t capabilities_of_devices() {
  return IB_UVERBS_DEVICE_BAD_PKEY_CNTR | IB_UVERBS_DEVICE_BAD_QKEY_CNTR |
         IB_UVERBS_DEVICE_CURR_QP_STATE_MOD | IB_UVERBS_DEVICE_PORT_ACTIVE_EVENT |
         IB_UVERBS_DEVICE_SYS_IMAGE_GUID | IB_UVERBS_DEVICE_RC_RNR_NAK_GEN | IB_UVERBS_DEVICE_SRQ_RESIZE |
         IB_UVERBS_DEVICE_MEM_WINDOW | IB_UVERBS_DEVICE_MEM_WINDOW_TYPE_2B |
         IB_UVERBS_DEVICE_MEM_MGT_EXTENSIONS | kFlushGlobal | kAtomicWrite;
}

ib_uverbs_query_device_resp attributes_of(Device& device) {
  constexpr uint32_t kAtomicWithinAdapter = 1;
  const Device::Pools& pools = device.pools();
  const bool has_infiniband = std::ranges::any_of(device.ports(), &Port::is_infiniband);
  return {
      .fw_ver = uint64_t{kVersion[0]} << 32 | uint64_t{kVersion[1]} << 16 | kVersion[2],
      .node_guid = wire::swap_be(device.guid()),
      .sys_image_guid = wire::swap_be(device.guid()),
      .max_mr_size = uint64_t{1} << 47,
      .page_size_cap = ~uint64_t{4095},
      .vendor_id = HICAIN_PCI_VENDOR,
      .vendor_part_id = HICAIN_PCI_DEVICE,
      .hw_ver = HICAIN_PCI_REVISION,
      .max_qp = pools.qps.count(),
      .max_qp_wr = HICAIN_MAX_WR,
      .device_cap_flags = static_cast<uint32_t>(capabilities_of_devices()),
      .max_sge = HICAIN_MAX_SGE,
      .max_sge_rd = HICAIN_MAX_SGE,
      .max_cq = pools.cqs.count(),
      .max_cqe = HICAIN_MAX_CQE,
      .max_mr = pools.keys.count() - pools.pds.count(),  // Each domain has a key for staged payloads.
      .max_pd = pools.pds.count(),
      .max_qp_rd_atom = HICAIN_MAX_RD_ATOMIC,
      .max_res_rd_atom = HICAIN_MAX_RD_ATOMIC * pools.qps.count(),
      .max_qp_init_rd_atom = HICAIN_MAX_RD_ATOMIC,
      .atomic_cap = kAtomicWithinAdapter,
      .max_mw = pools.keys.count() - pools.pds.count(),
      .max_mcast_grp = HICAIN_MAX_MCAST_GROUPS,
      .max_mcast_qp_attach = HICAIN_MAX_MCAST_QPS,
      .max_total_mcast_qp_attach = HICAIN_MAX_MCAST_GROUPS * HICAIN_MAX_MCAST_QPS,
      .max_ah = pools.ahs.count(),
      .max_srq = pools.srqs.count(),
      .max_srq_wr = HICAIN_MAX_WR,
      .max_srq_sge = HICAIN_MAX_SGE,
      .max_pkeys = has_infiniband ? uint16_t{HICAIN_IB_PKEY_TABLE_SIZE} : uint16_t{HICAIN_PKEY_TABLE_SIZE},
      .local_ca_ack_delay = 15,  // 134 ms: a busy machine may keep the daemon off its CPU.
      .phys_port_cnt = static_cast<uint8_t>(device.ports().size()),
  };
}

ib_uverbs_query_port_resp attributes_of(const Port& port) {
  enum : uint8_t { kInfiniBand = 1, kEthernet = 2, kOneVl = 1, kEightVls = 4, kGrhRequired = 1 };
  const hicain_cmd_port info = nic::Management::query(port.rdma());
  ib_uverbs_query_port_resp attributes{
      .max_msg_sz = HICAIN_MAX_MESSAGE,
      .bad_pkey_cntr = info.pkey_violations,
      .qkey_viol_cntr = info.qkey_violations,
      .pkey_tbl_len = static_cast<uint16_t>(port.rdma().pkey_count()),
      .max_mtu = static_cast<uint8_t>(wire::Mtu::k4096),
      .active_width = speed_of(port).width,
      .active_speed = speed_of(port).lane_speed,
  };
  if (port.is_infiniband()) {
    attributes.port_cap_flags = info.capabilities;
    attributes.gid_tbl_len = HICAIN_IB_GID_TABLE_SIZE;
    attributes.lid = info.lid;
    attributes.sm_lid = info.sm_lid;
    attributes.state = info.state;
    attributes.active_mtu = info.mtu;
    attributes.lmc = info.lmc;
    attributes.max_vl_num = kEightVls;
    attributes.sm_sl = info.sm_sl;
    attributes.subnet_timeout = info.subnet_timeout;
    attributes.phys_state = info.physical_state;
    attributes.link_layer = kInfiniBand;
    return attributes;
  }
  using enum wire::PhysicalState;
  attributes.port_cap_flags = kSupportsCm | kIpBasedGids;
  attributes.gid_tbl_len = Port::kEthernetGids;
  attributes.state =
      static_cast<uint8_t>(port.is_active() ? wire::PortState::kActive : wire::PortState::kDown);
  attributes.active_mtu = port.roce_mtu_code();
  attributes.max_vl_num = kOneVl;
  attributes.phys_state = static_cast<uint8_t>(port.mtu() == 0  ? kDisabled
                                               : port.link_up() ? kLinkUp
                                                                : kPolling);
  attributes.link_layer = kEthernet;
  attributes.flags = kGrhRequired;
  return attributes;
}

std::string_view describe_rate(const Port& port) {
  return speed_of(port).text;
}

std::vector<Counter> standard_counters(const Port& port) {
  std::vector<Counter> counters;
  read_performance(port, wire::port_counters::kId,
                   {{"symbol_error", {32, 16}},
                    {"link_error_recovery", {48, 8}},
                    {"link_downed", {56, 8}},
                    {"port_rcv_errors", {64, 16}},
                    {"port_rcv_remote_physical_errors", {80, 16}},
                    {"port_rcv_switch_relay_errors", {96, 16}},
                    {"port_xmit_discards", {112, 16}},
                    {"port_xmit_constraint_errors", {128, 8}},
                    {"port_rcv_constraint_errors", {136, 8}},
                    {"local_link_integrity_errors", {152, 4}},
                    {"excessive_buffer_overrun_errors", {156, 4}},
                    {"VL15_dropped", {176, 16}},
                    {"port_xmit_wait", {320, 32}}},
                   counters);
  read_performance(port, wire::port_counters::kExtendedId,
                   {{"port_xmit_data", {64, 64}},
                    {"port_rcv_data", {128, 64}},
                    {"port_xmit_packets", {192, 64}},
                    {"port_rcv_packets", {256, 64}},
                    {"unicast_xmit_packets", {320, 64}},
                    {"unicast_rcv_packets", {384, 64}},
                    {"multicast_xmit_packets", {448, 64}},
                    {"multicast_rcv_packets", {512, 64}}},
                   counters);
  return counters;
}

std::vector<Counter> hardware_counters(const Port& port) {
  const nic::Counters& counters = port.rdma().counters();
#define HICAIN_NAMED_COUNTER(name) {#name, counters.name},
  return {HICAIN_PORT_COUNTERS(HICAIN_NAMED_COUNTER) HICAIN_TRANSPORT_COUNTERS(HICAIN_NAMED_COUNTER)};
#undef HICAIN_NAMED_COUNTER
}

}  // namespace hicain::host
