#include "subnet/datagram.h"

#include <utility>

#include "base/lanes.h"
#include "wire/subnet_attributes.h"

namespace hicain::subnet {

using namespace wire;

namespace {

constexpr uint8_t kUdSendOnly = 0x64;

}  // namespace

Datagram Datagram::smp(const Mad& mad, Lid slid, Lid dlid) {
  return {.mad = mad, .route = {.dlid = dlid, .slid = slid, .vl = kManagementVl}};
}

std::optional<Datagram> Datagram::from(const Packet& packet) {
  const Transport& header = packet.transport;
  if (!packet.lrh || header.opcode != kUdSendOnly || header.dest_qp > Qpn::kGsi ||
      packet.payload.size() != kMadSize) {
    return std::nullopt;
  }
  const Lrh& lrh = *packet.lrh;
  Datagram datagram{.route = {.dlid = lrh.dlid, .slid = lrh.slid, .sl = lrh.sl, .vl = lrh.vl},
                    .pkey = header.pkey,
                    .src_qp = header.src_qp,
                    .dest_qp = header.dest_qp};
  std::ranges::copy(packet.payload, datagram.mad.bytes.begin());
  if (packet.has_grh()) datagram.route.grh = parse_grh(packet.grh().data());

  const bool to_smi = header.dest_qp == Qpn::kSmi;
  if (datagram.mad.is_smp() != to_smi || (lrh.vl == kManagementVl) != to_smi) return std::nullopt;
  if (to_smi ? header.src_qp != Qpn::kSmi : header.qkey != kGsiQkey) return std::nullopt;
  return datagram;
}

void Datagram::turn_round() {
  std::swap(route.slid, route.dlid);
  std::swap(src_qp, dest_qp);
  if (route.grh) std::swap(route.grh->sgid, route.grh->dgid);
}

std::vector<uint8_t> Datagram::frame() const {
  const Envelope envelope(route);
  Transport header{.opcode = kUdSendOnly,
                   .pkey = pkey,
                   .dest_qp = dest_qp,
                   .qkey = mad.is_smp() ? 0 : kGsiQkey,
                   .src_qp = src_qp};
  std::vector<uint8_t> bytes(envelope.frame_size(header, kMadSize));
  std::ranges::copy(mad.bytes, envelope.emit(header, kMadSize, bytes).begin());
  return bytes;
}

size_t Datagram::send(Cable& cable) const {
  const auto bytes = frame();
  return send_frame(cable, lane_of(route.vl), {.bytes = bytes, .crc = Crc::kDeferred}) ? bytes.size() : 0;
}

bool is_for_manager(const Mad& mad) {
  if (mad.mad_class() == MadClass::kAdministration) {
    return mad.is_response() ? mad.method() == Method::kReportResponse : mad.method() != Method::kReport;
  }
  return mad.mad_class() == MadClass::kSubnet && !mad.is_response() &&
         (mad.method() == Method::kTrap || mad.attribute() == sm_info::kId);
}

}  // namespace hicain::subnet
