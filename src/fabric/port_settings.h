// The words for rates, PFC, ECN, QoS, ETS, buffers and DCQCN. The lab file and the management API share them.
#pragma once

#include <array>

#include "base/dcqcn_settings.h"
#include "fabric/yaml_fields.h"
#include "switch/settings.h"

namespace hicain::fabric {

// The keys that the lab, a switch, a cable and a port all take, as yaml::Fields wants them.
inline constexpr auto kPortSettings =
    std::to_array<std::string_view>({"rate speed bandwidth", "delay latency", "pfc", "ecn", "qos", "ets"});

// These change what the text names, and leave the rest. They throw yaml::Mistake.
void read_port_settings(const yaml::Fields& fields, switching::PortSettings& settings);
void read_buffer(const yaml::Field& field, switching::BufferSettings& buffer);
void read_dcqcn(const yaml::Field& field, DcqcnSettings& dcqcn);

// The entries, such as "rate: 10G", that turn `base` into `settings`.
std::vector<std::string> write_port_settings(const switching::PortSettings& settings,
                                             const switching::PortSettings& base);
std::string write_buffer(const switching::BufferSettings& buffer);
std::string write_dcqcn(const DcqcnSettings& dcqcn);

inline constexpr auto kTuningNames = std::to_array<std::string_view>({"scaled", "paper", "nvidia"});
inline constexpr auto kTrustNames = std::to_array<std::string_view>({"dscp", "pcp"});

std::vector<unsigned> list_of(Priorities priorities);
// "24-31", or "26,40-47". Empty if none has that priority.
std::string dscps_of(const Classifier& classifier, unsigned priority);

}  // namespace hicain::fabric
