#include "host/services/ipoib.h"

#include "nic/adapter.h"

namespace hicain::host::services {

using namespace wire;
using namespace std::chrono_literals;

namespace {

constexpr size_t kHeaderSize = 4;
constexpr Duration kFirstBackoff = 100ms, kLastBackoff = 16s, kArpTimeout = 3s;
constexpr size_t kMaxWaiting = 256, kMaxUnresolved = 64;
constexpr size_t kIpSourceOffset = 12, kIpDestinationOffset = 16;
constexpr auto kAllOnes = std::to_array<uint8_t>({0xff, 0xff, 0xff, 0xff});

bool is_broadcast(const Gid& ip, const IpAddress& own) {
  const uint32_t host_bits = own.prefix_length < 31 ? UINT32_MAX >> own.prefix_length : UINT32_MAX;
  return (ip.guid() & host_bits) == host_bits;
}

}  // namespace

Ipoib::Ipoib(const LocalPort& local, SaClient& administrator, Neighbours& neighbours)
    : local_(local),
      administrator_(administrator),
      neighbours_(neighbours),
      queue_(local, HICAIN_QPT_UD, [this](const Datagram& datagram) { on_datagram(datagram); }),
      retry_(local.agenda) {}

size_t Ipoib::mtu() const {
  if (!group_) return 0;
  return bytes_of(std::clamp(group_->get<Mtu>(member_record::kMtu.value), Mtu::k256, Mtu::k4096)) -
         kHeaderSize;
}

Gid Ipoib::group_for(const Gid& ip, uint8_t signature) const {
  constexpr uint64_t kLinkLocal = 0xff12, kIpv4Groups = 0x4000, kIpv6Groups = 0x6000;
  const uint64_t prefix = kLinkLocal << 48 | uint64_t{signature} << 32 | uint64_t{local_.ip_pkey()} << 16;
  if (!ip.is_ipv4()) return Gid::from(prefix | kIpv6Groups << 32 | (ip.prefix() & UINT16_MAX), ip.guid());
  const auto address = static_cast<uint32_t>(ip.guid());
  return Gid::from(prefix | kIpv4Groups << 32, address == UINT32_MAX ? address : address & 0x0fff'ffff);
}

void Ipoib::restart() {
  backoff_ = kFirstBackoff;
  join();
}

void Ipoib::join() {
  retry_.cancel();
  membership_.reset();
  if (group_) local_.adapter.detach(number(queue_.number()), group_->part<Gid>(member_record::kMgid));
  group_.reset();
  if (!local_.is_infiniband() || !local_.settings().sends_data()) return;
  SaQuery query;
  query.set(member_record::kMgid, group_for(Gid::from_ipv4(kAllOnes.data()), kSignature));
  query.set(member_record::kPkey, local_.ip_pkey());
  query.set(member_record::kJoinState, member_record::kFull);
  membership_.emplace(administrator_, std::move(query),
                      [this](int error, const Record& group) { on_joined(error, group); });
}

void Ipoib::on_joined(int error, const Record& group) {
  if (error != 0) {
    retry_.start(backoff_, [this] { join(); });
    backoff_ = std::min(2 * backoff_, kLastBackoff);
    return;
  }
  group_ = group;
  queue_.set_qkey(group.get<uint32_t>(member_record::kQkey));
  local_.adapter.attach(number(queue_.number()), group.part<Gid>(member_record::kMgid));
}

void Ipoib::transmit(const Peer* to, uint16_t ethertype, std::span<const uint8_t> payload) {
  if (payload.size() > mtu()) return;
  Datagram datagram{.peer = to ? *to : Peer{address_of_group(local_, *group_), Qpn::kMulticast},
                    .bytes = Bytes(kHeaderSize + payload.size())};
  // A peer that broadcast to us needs no GRH in return.
  if (to) datagram.peer.address.flags = 0;
  store_be(datagram.bytes.data(), ethertype);
  std::ranges::copy(payload, datagram.bytes.begin() + kHeaderSize);
  queue_.send(std::move(datagram));
}

void Ipoib::send(Discovery message, const Peer* to) {
  if (!message.target.is_ipv4()) return;
  message.sender_link.set(kLinkQpn, queue_.number());
  transmit(to, kEthertypeArp, message.emit(true));
}

bool Ipoib::send_ip(std::span<const uint8_t> packet) {
  if (queue_.waiting() >= kMaxWaiting) return false;
  if (packet.size() < kIpv4HeaderSize || packet[0] >> 4 != 4) return true;
  const Gid to = Gid::from_ipv4(&packet[kIpDestinationOffset]);
  const IpAddress* from = local_.find(Gid::from_ipv4(&packet[kIpSourceOffset]));
  if (!from || to.is_multicast()) return true;
  if (is_broadcast(to, *from)) {
    transmit(nullptr, kEthertypeIpv4, packet);
  } else if (const auto known = neighbours_.find(*from, to)) {
    transmit(&known->peer, kEthertypeIpv4, packet);
  } else if (unresolved_ < kMaxUnresolved) {
    ++unresolved_;
    neighbours_.resolve(
        *from, to, kArpTimeout,
        [this, copy = Bytes(packet.begin(), packet.end())](const std::optional<Neighbour>& found) {
          --unresolved_;
          if (found) transmit(&found->peer, kEthertypeIpv4, copy);
        });
  }
  return true;
}

void Ipoib::on_datagram(const Datagram& datagram) {
  if (!local_.is_infiniband() || datagram.bytes.size() < kHeaderSize) return;
  const auto ethertype = load_be<uint16_t>(datagram.bytes.data());
  const auto payload = std::span(datagram.bytes).subspan(kHeaderSize);
  if (ethertype == kEthertypeIpv4 && ip_handler_) return ip_handler_(payload);
  if (const auto message = Discovery::parse(ethertype, payload, true)) {
    Peer sender = datagram.peer;
    sender.qpn = message->sender_link.get<Qpn>(kLinkQpn);
    neighbours_.on_message(*message, 0, sender, true);
  }
}

}  // namespace hicain::host::services
