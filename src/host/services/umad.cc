#include "host/services/umad.h"

#include <rdma/ib_user_mad.h>

#include <cstring>

#include "wire/rmpp.h"

namespace hicain::host::services {

using namespace wire;

namespace {

constexpr uint8_t kClassVersions = 0x83, kFirstUnassignedClass = 0x50;

Peer peer_in(const ib_user_mad_hdr& header, uint8_t port) {
  Peer peer{.address = {.dlid = swap_be(header.lid),
                        .port = port,
                        .sl = header.sl,
                        .src_path_bits = header.path_bits},
            .qpn = Qpn{swap_be(header.qpn)},
            .pkey_index = header.pkey_index};
  if (header.grh_present == 0) return peer;
  hicain_address& address = peer.address;
  std::ranges::copy(header.gid, std::begin(address.dgid));
  address.flags = HICAIN_ADDRESS_GRH;
  address.flow_label = swap_be(header.flow_label);
  address.sgid_index = header.gid_index;
  address.hop_limit = header.hop_limit;
  address.traffic_class = header.traffic_class;
  return peer;
}

ib_user_mad_hdr header_for(const Peer& peer) {
  const hicain_address& address = peer.address;
  ib_user_mad_hdr header{.qpn = swap_be(number(peer.qpn)),
                         .lid = swap_be(address.dlid),
                         .sl = address.sl,
                         .path_bits = address.src_path_bits,
                         .grh_present = (address.flags & HICAIN_ADDRESS_GRH) != 0,
                         .gid_index = address.sgid_index,
                         .hop_limit = address.hop_limit,
                         .traffic_class = address.traffic_class,
                         .flow_label = swap_be(address.flow_label),
                         .pkey_index = peer.pkey_index};
  std::ranges::copy(address.dgid, std::begin(header.gid));
  return header;
}

// The two forms of registration name their members alike.
template <typename Registration>
Interest interest_in(const Registration& registration, uint32_t oui) {
  if (registration.mgmt_class == 0) return {};
  std::array<uint64_t, 2> methods{};
  std::memcpy(methods.data(), &registration.method_mask, sizeof methods);
  return {MadClass{registration.mgmt_class}, registration.mgmt_class_version, oui,
          std::bitset<128>(methods[1]) << 64 | std::bitset<128>(methods[0])};
}

bool is_valid(const Interest& interest, Qpn qp, bool has_rmpp) {
  const MadClass of_class = interest.of_class;
  if (of_class == MadClass{}) return true;
  const bool is_subnet = of_class == MadClass::kSubnet || of_class == MadClass::kDirectedRoute;
  return interest.version < kClassVersions && (is_subnet || of_class < MadClass{kFirstUnassignedClass}) &&
         is_subnet == (qp == Qpn::kSmi) && (!has_oui(of_class) || interest.oui != 0) &&
         interest.oui <= kMask24 && (!has_rmpp || rmpp::is_used_by(of_class));
}

}  // namespace

size_t UmadFile::header_size() const {
  return has_pkey_index_ ? sizeof(ib_user_mad_hdr) : sizeof(ib_user_mad_hdr_old);
}

int64_t UmadFile::ioctl(Caller& caller, uint32_t request, uint64_t argument) {
  switch (request) {
    case IB_USER_MAD_ENABLE_PKEY:
      if (used_) return -EINVAL;
      has_pkey_index_ = true;
      return 0;
    case IB_USER_MAD_REGISTER_AGENT: {
      ib_user_mad_reg_req wanted{};
      if (!caller.read(argument, nic::bytes_of(wanted))) return -EFAULT;
      const auto interest = interest_in(wanted, get_field(wanted.oui, {0, 24}));
      return report_agent(caller, argument, add_agent(wanted.qpn, interest, wanted.rmpp_version, false));
    }
    case IB_USER_MAD_REGISTER_AGENT2: {
      ib_user_mad_reg_req2 wanted{};
      if (!caller.read(argument, nic::bytes_of(wanted))) return -EFAULT;
      if (constexpr uint32_t kKnown = IB_USER_MAD_REG_FLAGS_CAP; (wanted.flags & ~kKnown) != 0) {
        caller.write(argument + offsetof(ib_user_mad_reg_req2, flags), nic::bytes_of(kKnown));
        return -EINVAL;
      }
      const int number =
          add_agent(wanted.qpn, interest_in(wanted, wanted.oui), wanted.rmpp_version, wanted.flags != 0);
      has_pkey_index_ |= number >= 0 && !used_;
      return report_agent(caller, argument, number);
    }
    case IB_USER_MAD_UNREGISTER_AGENT: {
      uint32_t number = 0;
      if (!caller.read(argument, nic::bytes_of(number))) return -EFAULT;
      if (number >= kMaxAgents || !agents_[number].agent) return -EINVAL;
      agents_[number] = {};
      return 0;
    }
    default: return -ENOTTY;
  }
}

int UmadFile::add_agent(uint32_t qpn, const Interest& interest, uint8_t rmpp_version, bool own_rmpp) {
  const Qpn qp{qpn};
  if (qp == Qpn::kSmi && !port_.local.is_infiniband()) return -EPROTONOSUPPORT;
  if (qp > Qpn::kGsi || rmpp_version > 1 || !is_valid(interest, qp, rmpp_version != 0) ||
      MadAgent::is_taken(port_.mad, interest)) {
    return -EINVAL;
  }
  auto* free = std::ranges::find_if(agents_, [](const Agent& entry) { return !entry.agent; });
  if (free == agents_.end()) return -ENOMEM;
  const int number = free - agents_.begin();
  *free = {
      std::make_unique<MadAgent>(port_.mad, interest, rmpp_version != 0 && !own_rmpp,
                                 [this, number](const Datagram& datagram) { on_datagram(number, datagram); }),
      qp};
  return number;
}

// Either form of registration begins with the place for the number.
int64_t UmadFile::report_agent(Caller& caller, uint64_t argument, int number) {
  if (number < 0) return number;
  if (!caller.write(argument, nic::bytes_of(number))) {
    agents_[number] = {};
    return -EFAULT;
  }
  used_ = true;
  return 0;
}

int64_t UmadFile::write(Caller& /*caller*/, std::span<const uint8_t> bytes) {
  ib_user_mad_hdr header{};
  if (bytes.size() < header_size() + rmpp::kPayloadOffset) return -EINVAL;
  std::memcpy(&header, bytes.data(), header_size());
  if (header.id >= kMaxAgents) return -EINVAL;
  if (!agents_[header.id].agent) return -EIO;

  Datagram datagram{peer_in(header, port_.local.number()), Bytes(bytes.begin() + header_size(), bytes.end())};
  const Mad message = to_mad(datagram.bytes);
  const Agent& sender = agents_[header.id];
  if (message.is_smp() != (sender.qp == Qpn::kSmi) || !port_.local.can_send_to(datagram.peer.address))
    return -EINVAL;
  if (!answers_another(message)) {
    store_be(&datagram.bytes[mad::kTransaction.offset / 8],
             sender.agent->transaction(message.get(mad::kTransaction)));
  }

  // A request that times out comes back as its two headers.
  auto done = [this, header, start = Bytes(datagram.bytes.begin(), datagram.bytes.begin() + kMadHeaderSize)](
                  const std::optional<Datagram>& response) mutable {
    if (response) return on_datagram(header.id, *response);
    header.status = ETIMEDOUT;
    queue(nic::bytes_of(header), start);
  };
  const MadAgent::Patience patience{std::chrono::milliseconds(header.timeout_ms), header.retries};
  if (port_.local.is_infiniband()) {
    const int error = sender.agent->send(std::move(datagram), patience, std::move(done));
    if (error != 0) return -error;
  } else {
    if (unresolved_ == kMaxUnresolved) return -ENOMEM;
    ++unresolved_;
    // A send that is refused, or lost for want of a MAC, times out.
    auto on_mac = [this, &sender, agent = sender.agent->transaction(0), datagram, patience,
                   done](std::optional<Mac> mac) mutable {
      --unresolved_;
      if (!sender.agent || sender.agent->transaction(0) != agent) return;
      std::ranges::copy(mac.value_or(Mac()), std::begin(datagram.peer.address.dmac));
      if (sender.agent->send(std::move(datagram), patience, done) != 0) done(std::nullopt);
    };
    const hicain_address& address = datagram.peer.address;
    port_.find_mac(address.sgid_index, Gid::from(std::data(address.dgid)),
                   lifeline_.guard(std::move(on_mac)));
  }
  return static_cast<int64_t>(bytes.size());
}

void UmadFile::on_datagram(uint32_t agent, const Datagram& datagram) {
  ib_user_mad_hdr header = header_for(datagram.peer);
  header.id = agent;
  header.length = header_size() + datagram.bytes.size();
  queue(nic::bytes_of(header), datagram.bytes);
}

void UmadFile::queue(std::span<const uint8_t> header, std::span<const uint8_t> message) {
  if (waiting_bytes_ >= kMaxWaitingBytes) return;
  waiting_bytes_ += header_size() + message.size();
  Bytes& packet = waiting_.emplace_back(header_size() + message.size());
  std::ranges::copy(message, std::copy_n(header.begin(), header_size(), packet.begin()));
  set_readable(true);
}

int64_t UmadFile::read(Caller& caller, uint64_t address, size_t size) {
  if (size < header_size()) return -EINVAL;
  if (waiting_.empty()) return -EAGAIN;
  // A long message that does not fit stays. Its header tells the reader how much room it needs.
  const std::span<const uint8_t> packet = waiting_.front();
  const size_t first_part = std::min(packet.size(), header_size() + kMadSize);
  if (size < first_part) return -EINVAL;
  if (!caller.write(address, size < packet.size() ? packet.first(first_part) : packet)) return -EFAULT;
  if (size < packet.size()) return -ENOSPC;
  const auto length = static_cast<int64_t>(packet.size());
  waiting_bytes_ -= packet.size();
  waiting_.pop_front();
  set_readable(!waiting_.empty());
  return length;
}

void ManagerFile::announce(bool present) {
  port_.has_manager = present;
  port_.local.announce(port_info::kIsSm, present);
}

}  // namespace hicain::host::services
