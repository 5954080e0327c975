// What a reliable responder owes its peer, in PSN order: answers to READs and atomics, then one ACK or NAK.
#pragma once

#include <optional>
#include <vector>

#include "nic/context.h"

namespace hicain::nic {

class QueuePair;

struct Answer {
  wire::Psn psn;  // of its next packet
  uint32_t msn = 0;
  std::optional<uint64_t> original;  // an atomic's result; anything else is answered as a READ

  // What is left to read.
  Accessor accessor;
  wire::Key rkey{};
  uint64_t va = 0;
  uint32_t length = 0;

  bool started = false;
  bool repeated = false;  // it answers a duplicate request
};

class Replies {
 public:
  Replies(Context& context, QueuePair& qp) : context_(context), qp_(qp) {}

  // A later ACK or NAK stands for an earlier one, so only the last is kept.
  void acknowledge(wire::Psn psn, uint8_t syndrome, uint32_t msn);
  void answer(const Answer& answer);
  // Takes the place of what is left of the first answer, if anything is.
  void answer_again(Answer answer);
  void clear();

  // How many requests, duplicates aside, still wait for their answers.
  [[nodiscard]] size_t open_requests() const;
  [[nodiscard]] bool nak_waiting() const { return ack_ && ack_->syndrome != wire::kAckWithoutCredits; }
  [[nodiscard]] bool has_answers() const { return !answers_.empty(); }

  Turn take_turn(unsigned& budget);
  // False if it has to wait, for room or behind an answer.
  bool send_ack();

 private:
  struct Ack {
    wire::Psn psn;
    uint8_t syndrome;
    uint32_t msn;
  };

  [[nodiscard]] wire::Transport make_header(wire::Op op, const Ack& ack) const;
  [[nodiscard]] wire::Psn end_of(const Answer& answer) const;
  // False if there is no room.
  // Returns the bytes sent.
  uint32_t send_train(Answer& answer);
  bool send_answer(Answer& answer);

  Context& context_;
  QueuePair& qp_;
  std::vector<Answer> answers_;
  std::optional<Ack> ack_;
};

}  // namespace hicain::nic
