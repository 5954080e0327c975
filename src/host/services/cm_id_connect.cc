// An identifier's connection: listening, connecting, and the events that tell of them.
#include "host/services/event_channel.h"
#include "host/services/rdma_cm.h"

namespace hicain::host::services {

using namespace wire;

namespace {

constexpr uint32_t kMaxBacklog = 1024;
constexpr uint32_t kDatagramQkey = 0x01234567;
constexpr size_t kIpHeaderSize = sizeof(cm::ip::Header);

Field private_data_of(const Mad& request) {
  return request.attribute() == cm::kReq ? cm::req::kOffer.private_data : cm::sidr_req::kPrivateData;
}

// The family is unspecified if the request has no such header.
SocketAddress address_in(const Mad& request, Field field) {
  const auto header = request.part<cm::ip::Header>(private_data_of(request));
  const Gid host = header.part<Gid>(field);
  if (header.get(cm::ip::kVersion) != 0) return {};
  if (header.get(cm::ip::kIpVersion) == 4) {
    return {.family = AF_INET, .host = Gid::from_ipv4(&host.bytes[Gid::kIpv4Offset])};
  }
  return header.get(cm::ip::kIpVersion) == 6 ? SocketAddress{.family = AF_INET6, .host = host}
                                             : SocketAddress();
}

Bytes make_ip_header(const SocketAddress& source, const SocketAddress& destination) {
  const bool is_ipv4 = source.family == AF_INET;
  const auto unmapped = [&](const Gid& host) {
    return is_ipv4 ? Gid::from(0, host.guid() & UINT32_MAX) : host;
  };
  cm::ip::Header header;
  header.set(cm::ip::kIpVersion, is_ipv4 ? 4 : 6);
  header.set(cm::ip::kSourcePort, source.port());
  header.fill(cm::ip::kSource, unmapped(source.host).bytes);
  header.fill(cm::ip::kDestination, unmapped(destination.host).bytes);
  return {header.bytes.begin(), header.bytes.end()};
}

std::span<const uint8_t> private_data_of(const rdma_ucm_conn_param& parameters) {
  return std::span(parameters.private_data).first(parameters.private_data_len);
}

// Both kinds of parameters have these members, at different places.
template <typename Parameters>
void put_private_data(Parameters& parameters, std::span<const uint8_t> data) {
  std::ranges::copy(data, std::begin(parameters.private_data));
  parameters.private_data_len = data.size();
}

// As the receiver of the REQ or REP sees it: it must serve as many reads as the sender will start.
rdma_ucm_event_resp describe_offer(const Mad& message, std::span<const uint8_t> data) {
  const Terms terms = Terms::of(message);
  rdma_ucm_event_resp event = blank_event();
  event.ece = {terms.vendor, terms.options};
  event.param.conn = {.qp_num = terms.qpn,
                      .srq = terms.srq,
                      .responder_resources = terms.initiator_depth,
                      .initiator_depth = terms.responder_resources,
                      .flow_control = terms.flow_control,
                      .retry_count = terms.retries,
                      .rnr_retry_count = terms.rnr_retries};
  put_private_data(event.param.conn, data);
  return event;
}

}  // namespace

ib_uverbs_ah_attr to_user(const hicain_address& address) {
  ib_uverbs_ah_attr attr{.grh = {.flow_label = address.flow_label,
                                 .sgid_index = address.sgid_index,
                                 .hop_limit = address.hop_limit,
                                 .traffic_class = address.traffic_class},
                         .dlid = address.dlid,
                         .sl = address.sl,
                         .src_path_bits = address.src_path_bits,
                         .static_rate = address.static_rate,
                         .is_global = (address.flags & HICAIN_ADDRESS_GRH) != 0,
                         .port_num = address.port};
  std::ranges::copy(address.dgid, std::begin(attr.grh.dgid));
  return attr;
}

int CmId::listen(uint32_t backlog) {
  constexpr std::array<uint8_t, 4> kAny{};
  if (const int error =
          state_ == State::kBound ? 0 : bind({.family = AF_INET, .host = Gid::from_ipv4(kAny.data())})) {
    return error;
  }
  if (const int error = conflict_at(*claimed_service_, false)) return error;
  shares_port_ = false;
  backlog_ = backlog == 0 ? kMaxBacklog : std::min(backlog, kMaxBacklog);
  state_ = State::kListening;
  cm_.on_new_listener();
  return 0;
}

bool CmId::listens_to(const PortServices& port, const Mad& request) const {
  if (!is_listening()) return false;
  if (source_.family == AF_IB) return port.local.is_infiniband() && (!port_ || port_ == &port);
  const SocketAddress wanted = address_in(request, cm::ip::kDestination);
  if (wanted.family == AF_UNSPEC) return false;
  if (source_.is_any()) return !*one_family_ || wanted.family == source_.family;
  return wanted.family == source_.family && wanted.host == source_.host &&
         (!wanted.is_link_local() || port_ == &port);
}

void CmId::on_request(PortServices& port, Connection& connection, const Mad& request) {
  // A listener in the port space of InfiniBand need not name a type.
  if (qp_type_ != 0 && qp_type_ != connection.type()) {
    connection.reject(cm::rej::kConsumer);
    return;
  }
  CmId* child = backlog_ == 0 ? nullptr : cm_.create(*channel, port_space_, connection.type());
  if (!child) return;
  --backlog_;
  const hicain_address& way_back = connection.route().peer.address;
  child->attach(port,
                port.local.is_infiniband() ? nullptr : port.local.find_by_gid_index(way_back.sgid_index));
  child->adopt(connection);
  child->read_addresses(*this, request);

  const auto data =
      request.view(private_data_of(request)).subspan(source_.family == AF_IB ? 0 : kIpHeaderSize);
  rdma_ucm_event_resp event = blank_event();
  if (connection.type() == HICAIN_QPT_UD) {
    put_private_data(event.param.ud, data);
  } else {
    event = describe_offer(request, data);
  }
  event.uid = cookie;
  event.id = child->number_;
  event.event = static_cast<uint32_t>(CmEvent::kConnectRequest);
  channel->post({.owner = this, .child = child, .event = event});
}

void CmId::read_addresses(const CmId& listener, const Mad& request) {
  const Route& route = connection_->route();
  if (qp_type_ == HICAIN_QPT_UD) {
    dgid_ = Gid::from(std::data(route.peer.address.dgid));
    pkey_ = request.get<uint16_t>(cm::sidr_req::kPkey);
  } else {
    route_ = route;
    sgid_ = route.path.part<Gid>(path_record::kSgid);
    dgid_ = route.path.part<Gid>(path_record::kDgid);
    pkey_ = route.path.get<uint16_t>(path_record::kPkey);
  }
  if (listener.source_.family == AF_IB) {
    const auto flow = route.path.get<uint32_t>(path_record::kFlowLabel);
    source_ = {
        .family = AF_IB, .host = sgid_, .service = connection_->service(), .flow = flow, .pkey = pkey_};
    destination_ = {.family = AF_IB, .host = dgid_, .service_mask = 0, .flow = flow, .pkey = pkey_};
    return;
  }
  source_ = address_in(request, cm::ip::kDestination);
  source_.service = listener.source_.port();
  destination_ = address_in(request, cm::ip::kSource);
  destination_.service = request.part<cm::ip::Header>(private_data_of(request)).get(cm::ip::kSourcePort);
}

void CmId::adopt(Connection& connection) {
  connection_ = connection.adopt(
      [this](Connection::Event event, const Mad& message) { on_connection(event, message); });
  state_ = State::kConnecting;
}

Terms CmId::terms_of(const rdma_ucm_conn_param& parameters, const rdma_ucm_ece& options) const {
  return {.qpn = parameters.qp_num & kMask24,
          .psn = psn_,
          .responder_resources = parameters.responder_resources,
          .initiator_depth = parameters.initiator_depth,
          .retries = parameters.retry_count,
          .rnr_retries = parameters.rnr_retry_count,
          .flow_control = parameters.flow_control != 0,
          .srq = parameters.srq != 0,
          .vendor = options.vendor_id,
          .options = options.attr_mod};
}

int CmId::connect(const rdma_ucm_conn_param& parameters, const rdma_ucm_ece& options) {
  if (state_ != State::kRouteResolved || parameters.valid == 0 || qp_type_ < HICAIN_QPT_RC ||
      qp_type_ > HICAIN_QPT_UD) {
    return EINVAL;
  }
  Bytes data = source_.family == AF_IB ? Bytes() : make_ip_header(source_, destination_);
  std::ranges::copy(private_data_of(parameters), std::back_inserter(data));
  adopt(port_->connections.create(*route_));
  if (connection_->connect(service_of(destination_), static_cast<hicain_qp_type>(qp_type_),
                           terms_of(parameters, options), data)) {
    return 0;
  }
  connection_.reset();
  state_ = State::kRouteResolved;
  return EINVAL;
}

// Without parameters, this is the side that connected, and its queue pair is now ready.
int CmId::accept(const rdma_ucm_conn_param& parameters, const rdma_ucm_ece& options) {
  if (!connection_) return EINVAL;
  bool sent = false;
  if (qp_type_ == HICAIN_QPT_UD) {
    if (source_.family == AF_IB && parameters.qkey != 0) qkey_ = parameters.qkey;
    sent = choose_qkey() == 0 &&
           connection_->accept_datagrams(parameters.qp_num, qkey_, private_data_of(parameters));
  } else if (parameters.valid != 0) {
    sent = connection_->accept(terms_of(parameters, options), private_data_of(parameters));
  } else {
    sent = connection_->confirm();
  }
  if (!sent) connection_->reject(cm::rej::kConsumer);
  return sent ? 0 : EINVAL;
}

int CmId::reject(uint16_t reason, std::span<const uint8_t> data) {
  if (reason != cm::rej::kConsumer && reason != cm::rej::kVendorOption) return EINVAL;
  return connection_ && connection_->reject(reason, data) ? 0 : EINVAL;
}

int CmId::disconnect() {
  if (connection_) connection_->disconnect();
  return connection_ || is_listening() ? 0 : EINVAL;
}

int CmId::notify_established() {
  return connection_ ? connection_->assume_established() : EINVAL;
}

int CmId::choose_qkey() {
  if (qkey_ != 0) return 0;
  const auto& broadcast = port_->ipoib.broadcast_group();
  if (port_space_ == RDMA_PS_IPOIB && !broadcast) return EADDRNOTAVAIL;
  qkey_ = port_space_ == RDMA_PS_IPOIB ? broadcast->get<uint32_t>(member_record::kQkey) : kDatagramQkey;
  return 0;
}

int CmId::describe_qp(uint8_t state, ib_uverbs_qp_attr& answer) {
  hicain_qp_attr attr{.state = state};
  uint32_t mask = HICAIN_QP_STATE | HICAIN_QP_PKEY_INDEX | HICAIN_QP_PORT;
  if (connection_ && qp_type_ != HICAIN_QPT_UD) {
    mask = connection_->describe_qp(attr);
    if (mask == 0) return EINVAL;
  } else {
    const auto pkey_index = port_->local.pkey_index(pkey_);
    if (!pkey_index) return ENOENT;
    if (const int error = qp_type_ == HICAIN_QPT_UD ? choose_qkey() : 0) return error;
    mask |= qp_type_ == HICAIN_QPT_UD ? HICAIN_QP_QKEY : HICAIN_QP_ACCESS_FLAGS;
    attr.pkey_index = *pkey_index;
    attr.port = port_->local.number();
  }
  answer = {.qp_attr_mask = mask,
            .qp_state = state,
            .path_mtu = attr.path_mtu,
            .qkey = qkey_,
            .rq_psn = state == HICAIN_QPS_RTR ? psn_ : 0,
            .sq_psn = attr.sq_psn,
            .dest_qp_num = attr.dest_qpn,
            .qp_access_flags = attr.access,
            .ah_attr = to_user(attr.path),
            .pkey_index = attr.pkey_index,
            .max_rd_atomic = attr.max_rd_atomic,
            .max_dest_rd_atomic = attr.max_dest_rd_atomic,
            .port_num = attr.port,
            .timeout = ack_timeout_.value_or(attr.timeout),
            .retry_cnt = attr.retry_cnt,
            .rnr_retry = attr.rnr_retry};
  return 0;
}

void CmId::on_connection(Connection::Event event, const Mad& message) {
  using enum Connection::Event;
  switch (event) {
    case kEstablished: return post(CmEvent::kEstablished);
    case kUnreachable: return post(CmEvent::kUnreachable, -ETIMEDOUT);
    case kReplied:
      if (qp_type_ == HICAIN_QPT_UD) return on_datagram_service(message);
      return post(CmEvent::kConnectResponse, 0,
                  describe_offer(message, message.view(cm::rep::kOffer.private_data)));
    case kRejected: {
      rdma_ucm_event_resp rejection = blank_event();
      put_private_data(rejection.param.conn, message.view(cm::rej::kPrivateData));
      return post(CmEvent::kRejected, message.get<int>(cm::rej::kReason), rejection);
    }
    case kDisconnected:
    case kDisconnectedUnanswered:
      state_ = State::kDisconnected;
      return post(CmEvent::kDisconnected, event == kDisconnected ? 0 : -ETIMEDOUT);
    case kTimewaitOver:
      if (state_ == State::kDisconnected) post(CmEvent::kTimewaitExit);
  }
}

void CmId::on_datagram_service(const Mad& reply) {
  using namespace cm::sidr_rep;
  rdma_ucm_event_resp event = blank_event();
  put_private_data(event.param.ud, reply.view(kPrivateData));
  if (reply.get(kStatus) != kValid) return post(CmEvent::kUnreachable, reply.get<int>(kStatus), event);
  const auto qkey = reply.get<uint32_t>(kQkey);
  if (qkey == 0 || (qkey_ != 0 && qkey_ != qkey)) return post(CmEvent::kAddressError, -EINVAL, event);
  event.param.ud.qkey = qkey_ = qkey;
  event.param.ud.qp_num = reply.get<uint32_t>(kQpn);
  event.param.ud.ah_attr = to_user(route_->peer.address);
  post(CmEvent::kEstablished, 0, event);
}

void CmId::post(CmEvent type, int status, rdma_ucm_event_resp event) {
  if (cookie == 0) return;
  event.uid = cookie;
  event.id = number_;
  event.event = static_cast<uint32_t>(type);
  event.status = status;
  channel->post({.owner = this, .event = event});
}

}  // namespace hicain::host::services
