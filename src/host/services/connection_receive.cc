// What a connection does with each message from its peer. Any of them may come twice, or late.
#include "host/services/connection_manager.h"
#include "wire/admin_records.h"

namespace hicain::host::services {

using namespace wire;

namespace {

// What we ask for while the application has yet to answer: about a minute, as Linux does.
constexpr uint8_t kServiceTime = 24;

}  // namespace

void Connection::on_request(const Mad& request) {
  transaction_ = request.get(mad::kTransaction);
  if (request.attribute() == cm::kSidrReq) {
    type_ = HICAIN_QPT_UD;
    service_ = request.get(cm::sidr_req::kService);
    return enter(State::kSidrReceived);
  }
  using namespace cm::req;
  type_ = request.get(kTransport) == kUc ? HICAIN_QPT_UC : HICAIN_QPT_RC;
  service_ = request.get(kService);
  remote_ = Terms::of(request);
  local_ = {.responder_resources = remote_.initiator_depth, .initiator_depth = remote_.responder_resources};
  transport_retries_ = remote_.retries;
  ack_timeout_ = request.get<uint8_t>(kAckTimeout);
  timeout_ = cm_time(request.get(kLocalResponseTime));
  max_retries_ = request.get(kCmRetries);
  enter(State::kReqReceived);
}

void Connection::on_repeated_request() {
  if (state_ == State::kReqReceived && handler_) ask_for_time(cm::kOfReq);
  if (state_ == State::kRepSent || state_ == State::kAnswered) send(last_sent_);
  if (state_ == State::kTimewait) {
    Mad rejection = make(cm::kRej);
    rejection.set(cm::rej::kReason, cm::rej::kStaleConnection);
    send(rejection);
  }
}

void Connection::ask_for_time(cm::Subject subject) const {
  Mad message = make(cm::kMra);
  message.set(cm::kSubject, subject);
  message.set(cm::mra::kServiceTime, kServiceTime);
  send(message);
}

void Connection::on_message(const Mad& message) {
  switch (message.attribute()) {
    case cm::kRep: on_reply(message); break;
    case cm::kRej: on_rejection(message); break;
    case cm::kDreq: on_disconnect_request(message); break;
    case cm::kRtu: assume_established(); break;
    case cm::kMra:
      if (state_ != (message.get(cm::kSubject) == cm::kOfReq ? State::kReqSent : State::kRepSent)) break;
      next_timeout_ = cm_time(message.get(cm::mra::kServiceTime)) + cm_time(ack_timeout_);
      await_answer();
      break;
    case cm::kDrep:
      if (state_ != State::kDreqSent) break;
      enter(State::kTimewait);
      report(Event::kDisconnected);
      break;
    case cm::kSidrRep:
      if (state_ != State::kSidrSent) break;
      enter(State::kIdle);
      report(Event::kReplied, message);
      break;
  }
  settle();
}

void Connection::on_reply(const Mad& reply) {
  if (state_ == State::kRepReceived) ask_for_time(cm::kOfRep);
  if (state_ == State::kEstablished || state_ == State::kDreqSent) send(make(cm::kRtu));
  if (state_ == State::kAnswered) send(last_sent_);
  if (state_ != State::kReqSent) return;

  remote_id_ = reply.get<uint32_t>(cm::kLocalId);
  remote_guid_ = reply.get(cm::rep::kOffer.guid);
  remote_ = Terms::of(reply);
  local_.responder_resources = remote_.initiator_depth;
  local_.initiator_depth = remote_.responder_resources;
  ack_timeout_ = ack_timeout_for(route_.path.get<uint8_t>(path_record::kLife.value),
                                 reply.get<uint8_t>(cm::rep::kAckDelay));
  enter(State::kRepReceived);
  if (manager_.claim_remote(*this)) return report(Event::kReplied, reply);
  reject(cm::rej::kStaleConnection);
  report(Event::kRejected, last_sent_);
}

void Connection::on_disconnect_request(const Mad& request) {
  if (request.get(cm::dreq::kRemoteQpn) != local_.qpn) return;
  const State before = state_;
  // The RTU was lost, and the peer has finished already.
  if (before == State::kRepSent) assume_established();
  if (before == State::kRepSent || before == State::kEstablished || before == State::kDreqSent) {
    transaction_ = request.get(mad::kTransaction);
    enter(State::kDreqReceived);
    if (before == State::kDreqSent) disconnect();
    report(Event::kDisconnected);
  } else if (before == State::kTimewait || before == State::kIdle) {
    send(make_cm_message(cm::kDrep, request.get(mad::kTransaction), id_, remote_id_));
  }
}

void Connection::on_rejection(const Mad& rejection) {
  if (state_ < State::kReqSent || state_ > State::kDreqSent) return;
  const bool had_queue_pairs = state_ >= State::kRepReceived;
  const bool stale = rejection.get(cm::rej::kReason) == cm::rej::kStaleConnection;
  enter(had_queue_pairs || stale ? State::kTimewait : State::kIdle);
  report(Event::kRejected, rejection);
}

}  // namespace hicain::host::services
