// Short ways from the text of a lab file to its topology, or to its mistake.
#pragma once

#include <gmock/gmock.h>

#include <random>

#include "fabric/lab_file.h"

namespace hicain::fabric {

inline Topology lab(const std::string& text, const Overrides& overrides = {}) {
  auto topology = parse_lab_file(text, "lab.yaml", overrides);
  if (!topology) throw std::runtime_error(topology.error());
  return *topology;
}

inline std::string mistake(const std::string& text) {
  const auto topology = parse_lab_file(text, "lab.yaml");
  return topology ? "accepted" : topology.error();
}

inline std::string place(const Topology& topology, std::string_view name) {
  const auto port = topology.find_port(name);
  return port ? topology.full_name_of(*port) : port.error();
}

struct Refused {
  const char* text;
  unsigned line;
  const char* cause;
  const char* suggestion;
};

inline void expect_refused(std::initializer_list<Refused> cases) {
  using ::testing::HasSubstr;
  for (const auto& [text, line, cause, suggestion] : cases) {
    EXPECT_THAT(mistake(text),
                ::testing::AllOf(::testing::StartsWith("lab.yaml:" + std::to_string(line) + ": "),
                                 HasSubstr(cause), HasSubstr(suggestion)))
        << text;
  }
}

// Returns how many of the damaged texts were still lab files. Each of those must read back the same.
inline unsigned damage(const std::string& whole, unsigned rounds) {
  std::mt19937 random(1);
  constexpr std::string_view kLetters = "0123456789 \n:-/,[]{}&*#'\"x";
  unsigned accepted = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    std::string text = whole;
    text.replace(random() % text.size(), random() % 3, random() % 2, kLetters[random() % kLetters.size()]);
    const auto topology = parse_lab_file(text, "lab.yaml");
    if (!topology) continue;
    ++accepted;
    EXPECT_TRUE(lab(write_lab_file(*topology)) == *topology) << text;
  }
  return accepted;
}

}  // namespace hicain::fabric
