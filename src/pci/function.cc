// The function's registers, and one batch of its work.
#include "pci/function.h"

namespace hicain::pci {

Function::Function(Cable& cable, nic::Memory& memory, const Identity& identity)
    : cable_(cable),
      memory_(memory),
      identity_(identity),
      net_(cable, memory, counters_),
      adapter_(cable, memory, counters_, events_, net_) {
  reset();
}

uint64_t Function::read_register(uint64_t offset) const {
  switch (offset) {
    case HICAIN_REG_ABI_VERSION: return HICAIN_ABI_VERSION;
    case HICAIN_REG_LINK: return link_up_ ? HICAIN_LINK_UP : 0;
    default: return 0;
  }
}

void Function::write_register(uint64_t offset, uint64_t value) {
  switch (offset) {
    case HICAIN_REG_RESET: return reset();
    case HICAIN_REG_COMMAND: return run_command(value);
    case HICAIN_REG_EVENTS_DOORBELL: return;  // every batch looks for room
    case HICAIN_REG_NET_DOORBELL: return net_.ring_doorbell();
    case kQpDoorbell: return adapter_.ring_doorbell(static_cast<wire::Qpn>(value));
    default: ++counters_.bad_descriptors;
  }
}

void Function::reset() {
  stop_rdma();
  net_.stop();
  net_.set_filter(identity_.mac, false);
  counters_ = {};
  interrupts_ = 0;
}

void Function::stop_rdma() {
  adapter_.destroy_all();
  events_.stop();
}

bool Function::poll(Time now) {
  if (cable_.up() != link_up_) {
    link_up_ = !link_up_;
    if (!link_up_) ++counters_.link_down_events;
    interrupts_ |= 1U << HICAIN_VECTOR_LINK;
  }
  bool worked = net_.transmit(now);
  worked |= adapter_.poll(now);
  if (net_.publish()) interrupts_ |= 1U << HICAIN_VECTOR_NET;
  if (events_.publish()) interrupts_ |= 1U << HICAIN_VECTOR_EVENTS;
  return worked;
}

}  // namespace hicain::pci
