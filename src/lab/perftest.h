// Benchmark rows that perftest measures.
#pragma once

#include "lab/bench_rows.h"

namespace hicain::lab::perftest {

// On an unreliable transport only the receiver knows what arrived.
enum class Counted { kBySender, kByReceiver };

// `command` is the program and the options that set it apart, separated by spaces.
BenchRow bandwidth(const std::string& name, const std::string& command, Counted counted = Counted::kBySender);
BenchRow message_rate(const std::string& name, const std::string& command);
BenchRow latency(const std::string& name, const std::string& command);

}  // namespace hicain::lab::perftest
