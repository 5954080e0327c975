// Making and destroying the adapter's objects. None can go while another depends on it.
#include "nic/adapter.h"

namespace hicain::nic {

hicain_status Adapter::create_cq(uint32_t number, std::unique_ptr<CompletionRing> ring) {
  if (const hicain_status status = context_.cqs.check_free(number); status != HICAIN_OK) return status;
  context_.cqs.emplace(number, context_, number, std::move(ring));
  return HICAIN_OK;
}

hicain_status Adapter::destroy_cq(uint32_t number) {
  CompletionQueue* cq = find_cq(number);
  if (!cq) return HICAIN_NO_OBJECT;
  if (cq->users > 0) return HICAIN_BUSY;
  std::erase(context_.unpublished, cq);
  context_.cqs.erase(number);
  return HICAIN_OK;
}

hicain_status Adapter::create_srq(uint32_t number, const hicain_cmd_srq& spec,
                                  std::unique_ptr<RecvRing> ring) {
  if (const hicain_status status = context_.srqs.check_free(number); status != HICAIN_OK) return status;
  ReceiveQueue srq{.ring = std::move(ring), .pd = spec.pd, .srqn = number, .limit = spec.limit};
  if (spec.is_xrc != 0) {
    srq.xrcd = spec.xrcd;
    srq.cq = find_cq(spec.cq);
    if (!srq.cq) return HICAIN_NO_OBJECT;
    ++srq.cq->users;
  }
  context_.srqs.emplace(number, std::move(srq));
  return HICAIN_OK;
}

hicain_status Adapter::destroy_srq(uint32_t number) {
  const ReceiveQueue* srq = find_srq(number);
  if (!srq) return HICAIN_NO_OBJECT;
  if (srq->users > 0) return HICAIN_BUSY;
  // An XRC target is no user of the queues that it fills, and may be in the middle of a message.
  if (srq->in_progress > 0) qps_.for_each([&](QueuePair& qp) { qp.on_srq_destroyed(*srq); });
  if (srq->cq) --srq->cq->users;
  context_.srqs.erase(number);
  return HICAIN_OK;
}

hicain_status Adapter::create_qp(uint32_t number, const hicain_cmd_qp& spec,
                                 std::unique_ptr<SendRing> send_ring, std::unique_ptr<RecvRing> recv_ring) {
  const bool is_xrc = spec.type == HICAIN_QPT_XRC_INI || spec.type == HICAIN_QPT_XRC_TGT;
  if (!is_xrc && spec.type > HICAIN_QPT_UD) return HICAIN_UNSUPPORTED;
  const bool is_special = number < context_.ports.size() * HICAIN_SPECIAL_QPS;
  if (is_special ? spec.type != number % HICAIN_SPECIAL_QPS : spec.type <= HICAIN_QPT_GSI)
    return HICAIN_INVALID;
  if (const hicain_status status = qps_.check_free(number); status != HICAIN_OK) return status;

  QueuePairParts parts{
      .type = static_cast<hicain_qp_type>(spec.type), .flags = spec.flags, .pd = spec.pd, .xrcd = spec.xrcd};
  if (send_ring) {
    if (spec.type == HICAIN_QPT_XRC_TGT) return HICAIN_INVALID;
    parts.send_cq = find_cq(spec.send_cq);
    if (!parts.send_cq) return HICAIN_NO_OBJECT;
  }
  const bool uses_srq = (spec.flags & HICAIN_QP_USES_SRQ) != 0;
  if (recv_ring || uses_srq) {
    if (is_xrc || (recv_ring && uses_srq)) return HICAIN_INVALID;
    parts.recv_cq = find_cq(spec.recv_cq);
    parts.srq = uses_srq ? find_srq(spec.srq) : nullptr;
    if (!parts.recv_cq || (uses_srq && !parts.srq)) return HICAIN_NO_OBJECT;
    if (parts.srq && parts.srq->xrcd) return HICAIN_INVALID;
  }
  qps_.emplace(number, context_, wire::Qpn{number}, parts, std::move(send_ring), std::move(recv_ring));
  return HICAIN_OK;
}

hicain_status Adapter::destroy_qp(uint32_t number) {
  const QueuePair* qp = find_qp(number);
  if (!qp) return HICAIN_NO_OBJECT;
  if (qp->is_datagram()) context_.groups.detach_from_all(qp->number());
  qps_.erase(number);
  return HICAIN_OK;
}

hicain_status Adapter::create_ah(uint32_t number, const hicain_cmd_ah& spec) {
  if (const hicain_status status = context_.ahs.check_free(number); status != HICAIN_OK) return status;
  const Port* port = find_port(spec.address.port);
  const auto path = port ? port->resolve(spec.address, number) : std::nullopt;
  if (!path) return HICAIN_INVALID;
  context_.ahs.emplace(number, AddressHandle{*path, spec.address, spec.pd});
  return HICAIN_OK;
}

hicain_status Adapter::destroy_ah(uint32_t number) {
  if (!context_.ahs.find(number)) return HICAIN_NO_OBJECT;
  context_.ahs.erase(number);
  return HICAIN_OK;
}

hicain_status Adapter::attach(uint32_t qpn, const wire::Gid& group) {
  const QueuePair* qp = find_qp(qpn);
  if (!qp) return HICAIN_NO_OBJECT;
  return qp->is_datagram() && !qp->is_special() ? context_.groups.attach(group, qp->number())
                                                : HICAIN_INVALID;
}

void Adapter::fail_user_qps() {
  qps_.for_each([](QueuePair& qp) {
    if (!qp.has_flag(HICAIN_QP_PRIVILEGED) && qp.state() != HICAIN_QPS_RESET) qp.enter(HICAIN_QPS_ERR);
  });
}

void Adapter::destroy_all() {
  qps_.clear();
  context_.srqs.clear();
  context_.cqs.clear();
  context_.ahs.clear();
  context_.keys.clear();
  context_.groups.clear();
  for (Port& port : context_.ports) {
    port.forget_gids();
    management_.on_driver_gone(port);
  }
  context_.unpublished.clear();
  context_.lost_completions.clear();
}

}  // namespace hicain::nic
