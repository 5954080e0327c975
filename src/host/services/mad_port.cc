#include "host/services/mad_port.h"

#include "host/services/directed_route.h"
#include "host/services/mad_agent.h"
#include "nic/adapter.h"

namespace hicain::host::services {

using namespace wire;

Mad to_mad(std::span<const uint8_t> bytes) {
  Mad message;
  std::copy_n(bytes.begin(), std::min(bytes.size(), kMadSize), message.bytes.begin());
  return message;
}

MadPort::MadPort(const LocalPort& local)
    : local_(local),
      smi_(local, HICAIN_QPT_SMI, [this](const Datagram& datagram) { on_datagram(datagram, Qpn::kSmi); }),
      gsi_(local, HICAIN_QPT_GSI, [this](const Datagram& datagram) { on_datagram(datagram, Qpn::kGsi); }) {}

bool MadPort::send(const Peer& peer, Mad message) {
  const bool directed = message.mad_class() == MadClass::kDirectedRoute;
  const Way way = directed ? route_outgoing(message, local_.number()) : Way::kCable;
  if (way == Way::kCable) (message.is_smp() ? smi_ : gsi_).send({peer, to_bytes(message)});
  if (way == Way::kLocal) {
    local_smps_.push_back(
        {{.address = {.dlid = message.get<uint16_t>(smp::kDrSlid), .port = local_.number()}}, message});
  }
  return way != Way::kNowhere;
}

bool MadPort::poll() {
  bool worked = !local_smps_.empty();
  if (worked) {
    for (auto& [sender, message] : std::exchange(local_smps_, {})) {
      if (offer_to_adapter(sender, message) != subnet::Verdict::kConsumed) deliver(sender, message);
    }
  }
  worked |= smi_.poll();
  worked |= gsi_.poll();
  return worked;
}

void MadPort::on_datagram(const Datagram& datagram, Qpn qpn) {
  Mad message = to_mad(datagram.bytes);
  if (datagram.bytes.size() != kMadSize || message.get(mad::kBaseVersion) != 1 ||
      message.is_smp() != (qpn == Qpn::kSmi)) {
    return;
  }
  if (message.mad_class() == MadClass::kDirectedRoute && !route_incoming(message, local_.number())) return;

  // The adapter has taken its own from the cable, but not from what the port sends to itself.
  const subnet::Verdict verdict = offer_to_adapter(datagram.peer, message);
  if (verdict == subnet::Verdict::kConsumed) return;
  if (verdict == subnet::Verdict::kNotMine) {
    if (deliver(datagram.peer, message)) return;
    if (message.method() != Method::kGet && message.method() != Method::kSet) return;
    message.respond(MadStatus::kUnsupportedAttribute);
  }
  send(datagram.peer, message);
}

subnet::Verdict MadPort::offer_to_adapter(const Peer& sender, Mad& message) const {
  hicain_cmd_mad request{.slid = sender.address.dlid};
  std::ranges::copy(message.bytes, std::begin(request.bytes));
  local_.adapter.management().process(local_.port, request);
  if (request.result == HICAIN_MAD_NOT_MINE) return subnet::Verdict::kNotMine;
  message = to_mad(request.bytes);
  return request.result == HICAIN_MAD_ANSWERED ? subnet::Verdict::kAnswered : subnet::Verdict::kConsumed;
}

bool MadPort::deliver(const Peer& sender, const Mad& message) {
  const auto agent = answers_another(message) ? agents_.find(message.get(mad::kTransaction) >> 32)
                                              : std::ranges::find_if(agents_, [&](const auto& entry) {
                                                  return entry.second->interest().covers(message);
                                                });
  if (agent == agents_.end()) return false;
  agent->second->receive(sender, message);
  return true;
}

}  // namespace hicain::host::services
