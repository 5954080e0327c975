// Connects to the switch, and shows its answers.
#include "cli/switch_client.h"

#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/or_throw.h"
#include "cli/table.h"

namespace hicain::cli {
namespace {

using nlohmann::json;

constexpr size_t kMostNames = 8;

// A note that many ports have is given once.
void print_notes(const json& result) {
  std::map<std::string, Row> ports_of_note;
  for (const json& port : as_list(result)) {
    for (const json& note : port.value("notes", json::array()))
      ports_of_note[note.get<std::string>()].push_back(text(port, "name"));
  }
  std::fflush(stdout);
  for (const auto& [note, ports] : ports_of_note) {
    const size_t shown = std::min(ports.size(), kMostNames);
    fmt::print(stderr, "note: port{} {}{}: {}\n", ports.size() > 1 ? "s" : "",
               fmt::join(ports.begin(), ports.begin() + static_cast<ptrdiff_t>(shown), ", "),
               shown < ports.size() ? fmt::format(" and {} more", ports.size() - shown) : "", note);
  }
}

}  // namespace

fabric::Client connect(const Globals& globals) {
  return or_throw(fabric::Client::connect(fabric::RunDir::resolve(globals.run_dir)));
}

int show(const Globals& globals, Result<json> answer, Printer print) {
  const json result = or_throw(std::move(answer));
  if (globals.json) {
    fmt::print("{}\n", result.dump(2));
  } else {
    print(result);
    print_notes(result);
  }
  return 0;
}

std::shared_ptr<std::string> add_port_argument(Command command) {
  auto port = std::make_shared<std::string>();
  command.option("PORT", *port, kPortHelp).required();
  return port;
}

}  // namespace hicain::cli
