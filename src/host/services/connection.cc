// What a connection's owner asks of it, and its timers.
#include "host/services/connection.h"

#include <cerrno>

#include "host/services/connection_manager.h"
#include "wire/admin_records.h"

namespace hicain::host::services {

using namespace wire;

namespace {

// As Linux: about four seconds, sixteen times.
constexpr uint8_t kResponseTime = 20;
constexpr uint8_t kMessageRetries = 15;
// As a VM's adapter: a busy machine may keep the daemon off its CPU.
constexpr uint8_t kAckDelay = 15;
constexpr uint8_t kMaxTransportRetries = 7;

const cm::Offer& offer_in(const Mad& message) {
  return message.attribute() == cm::kReq ? cm::req::kOffer : cm::rep::kOffer;
}

bool add_private_data(Mad& message, Field field, std::span<const uint8_t> data) {
  message.fill(field, data);
  return data.size() <= message.view(field).size();
}

}  // namespace

uint8_t ack_timeout_for(uint8_t packet_life, uint8_t ack_delay) {
  const auto [shorter, longer] = std::minmax<int>({packet_life + 1, ack_delay});
  return std::min(31, longer + (longer - shorter <= 1 ? 1 : 0));
}

Terms Terms::of(const Mad& message) {
  const cm::Offer& offer = offer_in(message);
  Terms terms{.qpn = message.get<uint32_t>(offer.qpn),
              .psn = message.get<uint32_t>(offer.psn),
              .responder_resources = message.get<uint8_t>(offer.responder_resources),
              .initiator_depth = message.get<uint8_t>(offer.initiator_depth),
              .rnr_retries = message.get<uint8_t>(offer.rnr_retries),
              .flow_control = message.get<bool>(offer.flow_control),
              .srq = message.get<bool>(offer.srq),
              .options = message.modifier()};
  if (message.attribute() == cm::kReq) terms.retries = message.get<uint8_t>(cm::req::kRetries);
  for (const Field byte : offer.vendor) terms.vendor = terms.vendor << 8 | message.get<uint8_t>(byte);
  return terms;
}

Connection::Connection(ConnectionManager& manager, uint32_t id, const Route& route)
    : manager_(manager),
      id_(id),
      route_(route),
      transaction_(manager.agent_.transaction(id)),
      alarm_(manager.local_.agenda) {}

Connection::~Connection() {
  enter(State::kIdle);
}

Connection::Handle Connection::adopt(Handler handler) {
  handler_ = std::move(handler);
  return Handle(this);
}

Mad Connection::make(cm::Id kind) const {
  return make_cm_message(kind, transaction_, id_, remote_id_);
}

void Connection::add_terms(Mad& message, const Terms& terms) {
  local_ = terms;
  const cm::Offer& offer = offer_in(message);
  message.set(mad::kModifier, terms.options);
  message.set(offer.guid, manager_.local_.node_guid);
  message.set(offer.qpn, terms.qpn);
  message.set(offer.psn, terms.psn);
  message.set(offer.responder_resources, terms.responder_resources);
  message.set(offer.initiator_depth, terms.initiator_depth);
  message.set(offer.flow_control, terms.flow_control);
  message.set(offer.rnr_retries, std::min(terms.rnr_retries, kMaxTransportRetries));
  message.set(offer.srq, terms.srq);
  for (size_t index = 0; index < offer.vendor.size(); ++index) {
    message.set(offer.vendor[index], terms.vendor >> (16 - 8 * index));
  }
}

Mad Connection::make_request(const Terms& terms) const {
  using namespace cm::req;
  const PathRecord& path = route_.path;
  const bool in_subnet = path.get(path_record::kHopLimit) <= 1;
  Mad request = make(cm::kReq);
  request.set(kService, service_);
  request.set(kRemoteResponseTime, kResponseTime);
  request.set(kLocalResponseTime, kResponseTime);
  request.set(kCmRetries, kMessageRetries);
  request.set(kTransport, type_ == HICAIN_QPT_UC ? kUc : kRc);
  request.set(kRetries, std::min(terms.retries, kMaxTransportRetries));
  request.set(kPkey, path.get(path_record::kPkey));
  request.set(kMtu, path.get(path_record::kMtu.value));
  request.set(kLocalLid, in_subnet ? path.get<Lid>(path_record::kSlid) : Lid::kPermissive);
  request.set(kRemoteLid, in_subnet ? path.get<Lid>(path_record::kDlid) : Lid::kPermissive);
  request.fill(kLocalGid, path.view(path_record::kSgid));
  request.fill(kRemoteGid, path.view(path_record::kDgid));
  request.set(kFlowLabel, path.get(path_record::kFlowLabel));
  request.set(kRate, path.get(path_record::kRate.value));
  request.set(kTrafficClass, path.get(path_record::kTrafficClass));
  request.set(kHopLimit, path.get(path_record::kHopLimit));
  request.set(kSl, path.get(path_record::kSl));
  request.set(kSubnetLocal, in_subnet);
  request.set(kAckTimeout, ack_timeout_);
  return request;
}

bool Connection::connect(uint64_t service, hicain_qp_type type, const Terms& terms,
                         std::span<const uint8_t> data) {
  const auto packet_life = route_.path.get<uint8_t>(path_record::kLife.value);
  service_ = service;
  type_ = type;
  max_retries_ = kMessageRetries;
  timeout_ = cm_time(kResponseTime) + 2 * cm_time(packet_life);
  if (type == HICAIN_QPT_UD) {
    Mad query = make(cm::kSidrReq);
    query.set(cm::sidr_req::kPkey, route_.path.get(path_record::kPkey));
    query.set(cm::sidr_req::kService, service);
    if (!add_private_data(query, cm::sidr_req::kPrivateData, data)) return false;
    send_until_answered(query, State::kSidrSent);
    return true;
  }
  ack_timeout_ = ack_timeout_for(packet_life, kAckDelay);
  transport_retries_ = std::min(terms.retries, kMaxTransportRetries);
  Mad request = make_request(terms);
  add_terms(request, terms);
  if (!add_private_data(request, cm::req::kOffer.private_data, data)) return false;
  send_until_answered(request, State::kReqSent);
  return true;
}

bool Connection::accept(const Terms& terms, std::span<const uint8_t> data) {
  Mad reply = make(cm::kRep);
  if (state_ != State::kReqReceived || !add_private_data(reply, cm::rep::kOffer.private_data, data))
    return false;
  add_terms(reply, terms);
  reply.set(cm::rep::kAckDelay, kAckDelay);
  send_until_answered(reply, State::kRepSent);
  return true;
}

bool Connection::accept_datagrams(uint32_t qpn, uint32_t qkey, std::span<const uint8_t> data) {
  return answer_query(cm::sidr_rep::kValid, qpn, qkey, data);
}

bool Connection::answer_query(cm::sidr_rep::Status status, uint32_t qpn, uint32_t qkey,
                              std::span<const uint8_t> data) {
  using namespace cm::sidr_rep;
  Mad reply = make_cm_message(cm::kSidrRep, transaction_, remote_id_, 0);
  if (state_ != State::kSidrReceived || !add_private_data(reply, kPrivateData, data)) return false;
  reply.set(kStatus, status);
  reply.set(kQpn, qpn);
  reply.set(kService, service_);
  reply.set(kQkey, qkey);
  send(last_sent_ = reply);
  enter(State::kAnswered);
  return true;
}

bool Connection::reject(uint16_t reason, std::span<const uint8_t> data) {
  if (type_ == HICAIN_QPT_UD) {
    return answer_query(
        reason == cm::rej::kInvalidService ? cm::sidr_rep::kUnsupported : cm::sidr_rep::kRejected, 0, 0,
        data);
  }
  Mad rejection = make(cm::kRej);
  if (state_ < State::kReqSent || state_ > State::kRepReceived ||
      !add_private_data(rejection, cm::rej::kPrivateData, data)) {
    return false;
  }
  rejection.set(cm::kSubject, state_ == State::kReqReceived   ? cm::kOfReq
                              : state_ == State::kRepReceived ? cm::kOfRep
                                                              : cm::kOfOther);
  rejection.set(cm::rej::kReason, reason);
  // We know no ID of the peer's yet, so it finds the connection by ours and our GUID.
  if (reason == cm::rej::kTimeout) {
    rejection.set(cm::rej::kInfoLength, sizeof(uint64_t));
    rejection.set(cm::rej::kGuid, manager_.local_.node_guid);
  }
  send(last_sent_ = rejection);
  enter(state_ == State::kRepSent ? State::kTimewait : State::kAnswered);
  return true;
}

bool Connection::confirm() {
  if (state_ != State::kRepReceived) return false;
  send(make(cm::kRtu));
  enter(State::kEstablished);
  return true;
}

int Connection::assume_established() {
  if (state_ != State::kRepSent) return state_ == State::kEstablished ? EISCONN : EINVAL;
  enter(State::kEstablished);
  report(Event::kEstablished);
  return 0;
}

void Connection::disconnect() {
  if (state_ == State::kDreqReceived) {
    send(make(cm::kDrep));
    enter(State::kTimewait);
  } else if (state_ == State::kEstablished) {
    transaction_ = manager_.agent_.transaction(id_);
    Mad request = make(cm::kDreq);
    request.set(cm::dreq::kRemoteQpn, remote_.qpn);
    send_until_answered(request, State::kDreqSent);
  }
}

uint32_t Connection::describe_qp(hicain_qp_attr& attr) const {
  if (state_ < State::kReqSent || state_ > State::kEstablished) return 0;
  if (attr.state == HICAIN_QPS_INIT) {
    attr.access = HICAIN_ACCESS_REMOTE_WRITE;
    if (local_.responder_resources != 0) {
      attr.access |= HICAIN_ACCESS_REMOTE_READ | HICAIN_ACCESS_REMOTE_ATOMIC | HICAIN_ACCESS_FLUSH_GLOBAL;
    }
    attr.pkey_index = route_.peer.pkey_index;
    attr.port = route_.peer.address.port;
    return HICAIN_QP_STATE | HICAIN_QP_ACCESS_FLAGS | HICAIN_QP_PKEY_INDEX | HICAIN_QP_PORT;
  }
  if (state_ == State::kReqSent) return 0;
  const bool reliable = type_ == HICAIN_QPT_RC;
  if (attr.state == HICAIN_QPS_RTR) {
    attr.path = route_.peer.address;
    attr.path_mtu = route_.path.get<uint8_t>(path_record::kMtu.value);
    attr.dest_qpn = remote_.qpn;
    attr.max_dest_rd_atomic = local_.responder_resources;
    return HICAIN_QP_STATE | HICAIN_QP_AV | HICAIN_QP_PATH_MTU | HICAIN_QP_DEST_QPN | HICAIN_QP_RQ_PSN |
           (reliable ? HICAIN_QP_MAX_DEST_RD_ATOMIC | HICAIN_QP_MIN_RNR_TIMER : 0);
  }
  if (attr.state != HICAIN_QPS_RTS) return 0;
  attr.sq_psn = remote_.psn;
  attr.retry_cnt = transport_retries_;
  attr.rnr_retry = remote_.rnr_retries;
  attr.max_rd_atomic = local_.initiator_depth;
  attr.timeout = ack_timeout_;
  return HICAIN_QP_STATE | HICAIN_QP_SQ_PSN |
         (reliable
              ? HICAIN_QP_RETRY_CNT | HICAIN_QP_RNR_RETRY | HICAIN_QP_MAX_QP_RD_ATOMIC | HICAIN_QP_TIMEOUT
              : 0);
}

void Connection::send(const Mad& message) const {
  manager_.send(route_.peer, message);
}

void Connection::send_until_answered(const Mad& message, State state) {
  enter(state);
  send(last_sent_ = message);
  retries_left_ = max_retries_;
  next_timeout_ = timeout_;
  await_answer();
}

void Connection::await_answer() {
  alarm_.start(next_timeout_, [this] {
    if (retries_left_-- == 0) return give_up();
    send(last_sent_);
    await_answer();
  });
}

void Connection::give_up() {
  const bool disconnecting = state_ == State::kDreqSent;
  enter(disconnecting ? State::kTimewait : State::kIdle);
  report(disconnecting ? Event::kDisconnectedUnanswered : Event::kUnreachable);
  settle();
}

void Connection::enter(State state) {
  state_ = state;
  alarm_.cancel();
  manager_.held_.erase(id_);
  // From here on the peer may use its queue pair for another connection.
  if (state == State::kIdle || state > State::kEstablished) manager_.release_remote_qp(*this);
  if (state == State::kIdle) manager_.release_remote_id(*this);
  if (state != State::kTimewait) return;
  alarm_.start(cm_time(ack_timeout_), [this] {
    enter(State::kIdle);
    report(Event::kTimewaitOver);
    settle();
  });
}

void Connection::report(Event event, const Mad& message) const {
  if (handler_) handler_(event, message);
}

void Connection::abandon() {
  handler_ = nullptr;
  if (!reject(state_ == State::kReqSent ? cm::rej::kTimeout : cm::rej::kConsumer)) disconnect();
  settle();
}

void Connection::settle() {
  const bool has_business =
      state_ == State::kDreqSent || state_ == State::kTimewait || manager_.held_.contains(id_);
  if (!handler_ && !has_business) manager_.connections_.erase(id_);
}

}  // namespace hicain::host::services
