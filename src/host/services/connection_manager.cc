#include "host/services/connection_manager.h"

#include "wire/admin_records.h"

namespace hicain::host::services {

using namespace wire;

namespace {

constexpr uint32_t kHasCommunicationManagement = 1U << 16;

// Programs such as perftest tell their client to connect and only then listen. With a machine each they are
// in time, but host nodes share their cores. So a request waits this long for its listener.
constexpr Duration kHoldTime = std::chrono::milliseconds(250);
constexpr size_t kMaxHeld = 1024;

template <typename Table>
void erase_own(Table& table, const typename Table::key_type& key, const Connection& owner) {
  const auto found = table.find(key);
  if (found != table.end() && found->second == &owner) table.erase(found);
}

}  // namespace

Mad make_cm_message(cm::Id kind, uint64_t transaction, uint32_t local_id, uint32_t remote_id) {
  Mad message = Mad::request(cm::kClass, cm::kSend, kind);
  message.set(mad::kClassVersion, cm::kClassVersion);
  message.set(mad::kTransaction, transaction);
  message.set(cm::kLocalId, local_id);
  message.set(cm::kRemoteId, remote_id);
  return message;
}

ConnectionManager::ConnectionManager(MadPort& port, Listener listener)
    : local_(port.local()),
      listener_(std::move(listener)),
      agent_(port,
             {.of_class = cm::kClass,
              .version = cm::kClassVersion,
              .methods = 1U << static_cast<unsigned>(cm::kSend)},
             false, [this](const Datagram& datagram) { on_datagram(datagram); }),
      last_id_(local_.random()) {
  local_.announce(kHasCommunicationManagement, true);
}

Connection& ConnectionManager::create(const Route& route) {
  do ++last_id_;
  while (last_id_ == 0 || connections_.contains(last_id_));
  return *(connections_[last_id_] = std::make_unique<Connection>(*this, last_id_, route));
}

void ConnectionManager::send(const Peer& peer, const Mad& message) {
  agent_.send({peer, to_bytes(message)}, {}, nullptr);
}

void ConnectionManager::on_datagram(const Datagram& datagram) {
  const Mad message = to_mad(datagram.bytes);
  if (message.attribute() == cm::kReq || message.attribute() == cm::kSidrReq)
    return on_request(datagram.peer, message);
  if (Connection* connection = addressee(message)) return connection->on_message(message);
  // We have forgotten the connection, so it is over for us too.
  if (message.attribute() == cm::kDreq) {
    send(datagram.peer, make_cm_message(cm::kDrep, message.get(mad::kTransaction), message.get(cm::kRemoteId),
                                        message.get(cm::kLocalId)));
  }
}

Connection* ConnectionManager::addressee(const Mad& message) const {
  const auto sender = message.get<uint32_t>(cm::kLocalId);
  const bool is_rejection = message.attribute() == cm::kRej;
  if (is_rejection && message.get(cm::rej::kReason) == cm::rej::kTimeout) {
    const auto found = by_remote_id_.find({message.get(cm::rej::kGuid), sender});
    if (found != by_remote_id_.end()) return found->second;
  }
  const bool is_sidr = message.attribute() == cm::kSidrRep;
  const auto found = connections_.find(is_sidr ? sender : message.get<uint32_t>(cm::kRemoteId));
  if (found == connections_.end()) return nullptr;
  Connection& connection = *found->second;
  // Until a REP has come we know no ID of the peer's.
  const bool awaits_id = connection.state_ == Connection::State::kReqSent && message.attribute() != cm::kDreq;
  return is_sidr || awaits_id || connection.remote_id_ == sender ? &connection : nullptr;
}

void ConnectionManager::on_request(const Peer& sender, const Mad& request) {
  const bool is_query = request.attribute() == cm::kSidrReq;
  const Remote remote{is_query ? Gid::from(std::data(sender.address.dgid)).guid() ^ sender.address.dlid
                               : request.get(cm::req::kOffer.guid),
                      request.get(cm::kLocalId)};
  if (const auto known = by_remote_id_.find(remote); known != by_remote_id_.end()) {
    return known->second->on_repeated_request();
  }

  Route route{.peer = sender};
  uint16_t refusal = is_query ? 0 : read_path(request, route);
  Connection& connection = create(route);
  std::tie(connection.remote_guid_, connection.remote_id_) = remote;
  connection.on_request(request);
  if (refusal == 0 && !claim_remote(connection)) refusal = cm::rej::kStaleConnection;
  if (refusal != 0) {
    connection.reject(refusal);
  } else if (!listener_(connection, request)) {
    hold(connection, request);
  }
  connection.settle();
}

void ConnectionManager::hold(Connection& connection, const Mad& request) {
  if (held_.size() == kMaxHeld) {
    connection.reject(cm::rej::kInvalidService);
    return;
  }
  held_[connection.id_] = request;
  connection.alarm_.start(kHoldTime, [&connection] {
    connection.reject(cm::rej::kInvalidService);
    connection.settle();
  });
}

void ConnectionManager::on_new_listener() {
  for (const auto& [id, request] : std::map(held_)) {
    Connection& connection = *connections_.at(id);
    if (!listener_(connection, request)) continue;
    held_.erase(id);
    connection.alarm_.cancel();
    connection.settle();
  }
}

uint16_t ConnectionManager::read_path(const Mad& request, Route& route) const {
  using namespace cm::req;
  if (request.get(kTransport) > kUc || request.get(kExtendedTransport) != 0)
    return cm::rej::kInvalidTransport;
  const Mtu mtu = request.get<Mtu>(kMtu);
  if (mtu < Mtu::k256 || mtu > Mtu::k4096) return cm::rej::kInvalidMtu;

  // A request that has crossed subnets leaves the LIDs and the SL to its packet.
  const hicain_address& sender = route.peer.address;
  const bool in_subnet = request.get<bool>(kSubnetLocal);
  PathRecord path;
  path.set(path_record::kServiceHigh, request.get(kService) >> 32);
  path.set(path_record::kServiceLow, request.get(kService));
  path.fill(path_record::kDgid, request.view(kLocalGid));
  path.fill(path_record::kSgid, request.view(kRemoteGid));
  path.set(path_record::kDlid, sender.dlid);
  path.set(path_record::kSlid,
           in_subnet ? request.get(kRemoteLid) : number(local_.settings().lid) | sender.src_path_bits);
  path.set(path_record::kSl, in_subnet ? request.get(kSl) : sender.sl);
  path.set(path_record::kFlowLabel, request.get(kFlowLabel));
  path.set(path_record::kHopLimit, sender.hop_limit);
  path.set(path_record::kTrafficClass, request.get(kTrafficClass));
  path.set(path_record::kReversible, true);
  path.set(path_record::kPkey, request.get(kPkey));
  for (const Selected part : {path_record::kMtu, path_record::kRate, path_record::kLife}) {
    path.set(part.selector, sa::kExactly);
  }
  path.set(path_record::kMtu.value, mtu);
  path.set(path_record::kRate.value, request.get(kRate));
  path.set(path_record::kLife.value, std::max<uint64_t>(request.get(kAckTimeout), 1) - 1);

  auto address = local_.address_of(path);
  const auto pkey_index = local_.pkey_index(request.get<uint16_t>(kPkey));
  if (!address || !pkey_index) return cm::rej::kInvalidGid;
  if (!local_.is_infiniband()) {
    if (local_.find_by_gid_index(sender.sgid_index) == nullptr ||
        !local_.find(request.part<Gid>(kRemoteGid))) {
      return cm::rej::kInvalidGid;
    }
    address->sgid_index = sender.sgid_index;
    std::ranges::copy(sender.dmac, std::begin(address->dmac));
  }
  route = {path, {*address, Qpn::kGsi, *pkey_index}};
  return 0;
}

bool ConnectionManager::claim_remote(Connection& connection) {
  by_remote_id_.emplace(Remote(connection.remote_guid_, connection.remote_id_), &connection);
  if (connection.type_ == HICAIN_QPT_UD) return true;
  const auto [entry, is_new] =
      by_remote_qp_.emplace(Remote(connection.remote_guid_, connection.remote_.qpn), &connection);
  if (!is_new) entry->second->disconnect();
  return is_new;
}

void ConnectionManager::release_remote_id(const Connection& connection) {
  erase_own(by_remote_id_, {connection.remote_guid_, connection.remote_id_}, connection);
}

void ConnectionManager::release_remote_qp(const Connection& connection) {
  erase_own(by_remote_qp_, {connection.remote_guid_, connection.remote_.qpn}, connection);
}

}  // namespace hicain::host::services
