// The adapter. It does no I/O: it is given a cable, memory, rings and the time, and is polled.
#pragma once

#include <memory>

#include "nic/context.h"
#include "nic/queue_pair.h"

namespace hicain::nic {

class Adapter {
 public:
  Adapter(Cable& cable, Memory& memory, Counters& counters, EventSink& events, NetworkClient& network)
      : context_(cable, memory, counters, events), network_(network) {}

  // Does one bounded batch of work and makes its results visible. Call it again while it returns true, and
  // then when the cable has news, at next_deadline(), and after any call below.
  bool poll(Time now);
  [[nodiscard]] Time next_deadline() const { return context_.scheduler.next_deadline(); }
  void ring_doorbell(wire::Qpn qpn);

  // adapter_objects.cc. The rings in a specification are ignored: they come ready-made.
  hicain_status create_cq(uint32_t number, std::unique_ptr<CompletionRing> ring);
  hicain_status destroy_cq(uint32_t number);
  hicain_status create_srq(uint32_t number, const hicain_cmd_srq& spec, std::unique_ptr<RecvRing> ring);
  hicain_status destroy_srq(uint32_t number);
  hicain_status create_qp(uint32_t number, const hicain_cmd_qp& spec, std::unique_ptr<SendRing> send_ring,
                          std::unique_ptr<RecvRing> recv_ring);
  hicain_status destroy_qp(uint32_t number);
  hicain_status create_ah(uint32_t number, const hicain_cmd_ah& spec);
  hicain_status destroy_ah(uint32_t number);
  hicain_status attach(uint32_t qpn, const wire::Gid& group);
  void destroy_all();

  [[nodiscard]] QueuePair* find_qp(uint32_t number) const { return qps_.find(number); }
  [[nodiscard]] CompletionQueue* find_cq(uint32_t number) const { return context_.cqs.find(number); }
  [[nodiscard]] ReceiveQueue* find_srq(uint32_t number) const { return context_.srqs.find(number); }
  KeyTable& keys() { return context_.keys; }
  Port& port() { return context_.port; }
  ExtentBudget& extents() { return context_.extents; }

 private:
  bool receive_from(Cable& cable);
  // False leaves the frame on the cable.
  bool on_frame(Frame frame, bool looped);
  void on_packet(const wire::Packet& packet, bool looped);
  void end_batch();

  Context context_;
  NetworkClient& network_;
  ObjectTable<QueuePair, HICAIN_MAX_QP> qps_;
};

}  // namespace hicain::nic
