// What a device and its ports say of themselves. Verbs, netlink and sysfs all show these same values.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <string>
#include <vector>

#include "host/port.h"

namespace hicain::host {

// The version of rxe's command formats.
inline constexpr unsigned kProviderAbi = 2;
inline constexpr unsigned kUmadAbi = 5;
inline constexpr unsigned kConnectionManagerAbi = 4;

struct Counter {
  std::string_view name;
  uint64_t value;
};

std::string firmware_version();
uint64_t capabilities_of_devices();
ib_uverbs_query_device_resp attributes_of(Device& device);
ib_uverbs_query_port_resp attributes_of(const Port& port);
// As in "100 Gb/sec (4X EDR)".
std::string_view describe_rate(const Port& port);

// Those that performance management reads and resets, and the adapter's own.
std::vector<Counter> standard_counters(const Port& port);
std::vector<Counter> hardware_counters(const Port& port);

}  // namespace hicain::host
