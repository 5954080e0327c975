#include "subnet/performance.h"

#include <algorithm>

namespace hicain::subnet {

using namespace wire;

namespace {

struct Reading {
  Field field;
  uint64_t value = 0;
};

// Both lists are in the order of the selector's bits. A virtual link has no symbols to get wrong and no
// buffer to overrun, so those counters stay zero.
std::vector<Reading> read_counters(const Counters& counters) {
  return {{{32, 16}},  // SymbolErrorCounter
          {{48, 8}},   // LinkErrorRecoveryCounter
          {{56, 8}, counters.link_downed},
          {{64, 16}, counters.rcv_errors},
          {{80, 16}},  // PortRcvRemotePhysicalErrors
          {{96, 16}, counters.rcv_relay_errors},
          {{112, 16}, counters.xmit_discards},
          {{128, 8}, counters.xmit_constraint_errors},
          {{136, 8}, counters.rcv_constraint_errors},
          {{152, 4}},  // LocalLinkIntegrityErrors
          {{156, 4}},  // ExcessiveBufferOverrunErrors
          {{176, 16}, counters.vl15_dropped},
          {{192, 32}, counters.xmit.words},
          {{224, 32}, counters.rcv.words},
          {{256, 32}, counters.xmit.packets},
          {{288, 32}, counters.rcv.packets},
          {{320, 32}, counters.xmit_wait}};
}

std::vector<Reading> read_extended_counters(const Counters& counters) {
  return {{{64, 64}, counters.xmit.words},
          {{128, 64}, counters.rcv.words},
          {{192, 64}, counters.xmit.packets},
          {{256, 64}, counters.rcv.packets},
          {{320, 64}, counters.xmit.packets - counters.xmit.multicast_packets},
          {{384, 64}, counters.rcv.packets - counters.rcv.multicast_packets},
          {{448, 64}, counters.xmit.multicast_packets},
          {{512, 64}, counters.rcv.multicast_packets}};
}

}  // namespace

MadStatus PerformanceAgent::answer(Mad& request, std::span<const Port> ports, NodeType type) {
  const auto field = [](Field inner) { return inner.within(mad::kPerformanceData); };
  const bool is_set = request.method() == Method::kSet;
  const bool extended = request.attribute() == port_counters::kExtendedId;
  if (request.attribute() == class_port_info::kId && !is_set) {
    request.fill(mad::kPerformanceData, Mad().bytes);
    request.set(field(class_port_info::kBaseVersion), 1);
    request.set(field(class_port_info::kClassVersion), 1);
    request.set(field(class_port_info::kCapabilities),
                port_counters::kHasAllPorts | port_counters::kHasExtendedWidth | port_counters::kHasXmitWait);
    request.set(field(class_port_info::kResponseTime), kResponseTime);
    return MadStatus::kOk;
  }
  if (!extended && request.attribute() != port_counters::kId) return MadStatus::kUnsupportedAttribute;

  size_t first = request.get(field(port_counters::kPortSelect));
  size_t end = first + 1;
  if (first == port_counters::kAllPorts) {
    first = 1;
    end = ports.size();
  } else if (first >= ports.size() || (first == 0 && type != NodeType::kSwitch)) {
    return MadStatus::kInvalidValue;
  }
  uint64_t resets = request.get(field(port_counters::kCounterSelect));
  if (!extended) resets |= request.get(field(port_counters::kCounterSelect2)) << 16;

  const auto read = extended ? read_extended_counters : read_counters;
  auto totals = read({});
  origins_.resize(ports.size());
  for (size_t port = first; port < end; ++port) {
    auto& origins = origins_[port][extended ? 1 : 0];
    const auto readings = read(ports[port].counters);
    for (size_t index = 0; index < readings.size(); ++index) {
      if (is_set && (resets >> index & 1) != 0) origins[index] = readings[index].value;
      totals[index].value += readings[index].value - origins[index];
    }
  }
  // A counter stops at its largest value.
  for (const Reading& total : totals)
    request.set(field(total.field), std::min(total.value, total.field.max()));
  return MadStatus::kOk;
}

}  // namespace hicain::subnet
