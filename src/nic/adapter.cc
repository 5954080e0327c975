// The adapter's data path: each batch takes frames in, lets queue pairs send, and publishes the results.
#include "nic/adapter.h"

namespace hicain::nic {

bool Adapter::poll(Time now) {
  // Frames come before timers, so that an ACK that waited while we were off the CPU still counts.
  bool worked = receive_from_all(now);
  worked |= management_.poll();
  if (management_.take_stale_paths()) refresh_paths();
  worked |= context_.scheduler.fire_timers(now);
  worked |= context_.scheduler.run(context_.ports, now, batch_);
  end_batch();
  return worked;
}

bool Adapter::receive(Time now) {
  const bool worked = receive_from_all(now);
  end_batch();
  return worked;
}

void Adapter::ring_doorbell(wire::Qpn qpn) {
  if (QueuePair* qp = qps_.find(wire::number(qpn))) {
    qp->on_doorbell();
  } else {
    ++context_.adapter_counters().bad_descriptors;
  }
}

void Adapter::set_link(Port& port, bool up, bool infiniband, Time now) {
  context_.now = now;
  management_.set_link(port, up, infiniband);
  port.shaper().on_new_link(infiniband);
}

void Adapter::set_terms(Port& port, const LinkTerms& terms) {
  port.shaper().set_terms(terms);
  refresh_paths();
}

void Adapter::choose(Port& port, const Choices& choices) {
  port.shaper().choose(choices);
  refresh_paths();
}

void Adapter::set_lead(Duration lead) {
  for (Port& port : context_.ports) port.shaper().set_lead(lead);
}

void Adapter::refresh_paths() {
  qps_.for_each([](QueuePair& qp) { qp.refresh_path(); });
  context_.ahs.for_each(
      [&](AddressHandle& handle) { find_port(handle.address.port)->refresh(handle.path, handle.address); });
}

// Data lands before the completions and packets that announce it.
void Adapter::end_batch() {
  while (!context_.lost_completions.empty()) {
    QueuePair* qp = qps_.find(wire::number(context_.lost_completions.back()));
    context_.lost_completions.pop_back();
    if (qp) qp->fail(HICAIN_EVENT_QP_FATAL);
  }
  context_.memory.settle();
  for (CompletionQueue* cq : context_.unpublished) cq->publish();
  context_.unpublished.clear();
  for (Port& port : context_.ports) port.flush();
}

}  // namespace hicain::nic
