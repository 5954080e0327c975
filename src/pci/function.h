// The adapter as a PCI function: registers, commands and interrupts around the core. It does no I/O.
#pragma once

#include <utility>

#include "hicain/commands.h"
#include "hicain/device.h"
#include "nic/adapter.h"
#include "pci/identity.h"
#include "pci/net_queues.h"
#include "pci/verbs_rings.h"

namespace hicain::pci {

constexpr uint64_t doorbell_register(hicain_doorbell doorbell) {
  return uint64_t{HICAIN_DOORBELL_PAGE} + doorbell;
}
inline constexpr uint64_t kQpDoorbell = doorbell_register(HICAIN_DB_QP);

class Function {
 public:
  Function(Cable& cable, nic::Memory& memory, const Identity& identity);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function() { reset(); }

  [[nodiscard]] uint64_t read_register(uint64_t offset) const;
  // Follow it with poll().
  void write_register(uint64_t offset, uint64_t value);
  void reset();

  // As for nic::Adapter.
  bool poll(Time now);
  [[nodiscard]] Time next_deadline() const {
    return std::min(adapter_.next_deadline(), net_.next_deadline());
  }
  // The vectors raised since the last call, a bit for each.
  uint32_t take_interrupts() { return std::exchange(interrupts_, 0); }

 private:
  // function_commands.cc
  void run_command(uint64_t address);
  hicain_status execute(hicain_command& command);
  hicain_status execute_verb(hicain_command& command);
  hicain_status execute_on_qp(hicain_command& command);
  hicain_status execute_on_srq(hicain_command& command);
  hicain_status create_qp(uint32_t number, const hicain_cmd_qp& spec);
  // Passes the ring to `use`, and returns its status.
  template <typename Use>
  hicain_status with_ring(const hicain_ring_spec& spec, const RingRule& rule, Use use);
  void stop_rdma();

  Cable& cable_;
  nic::Memory& memory_;
  Identity identity_;
  nic::Counters counters_;
  EventQueue events_;
  NetQueues net_;
  nic::Adapter adapter_;
  bool link_up_ = false;
  uint32_t interrupts_ = 0;
};

}  // namespace hicain::pci
