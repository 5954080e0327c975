// The commands for rates and lossless Ethernet: pfc, ecn, qos, ets, buffer, dcqcn, and port's set-rate and
// set-delay. The switch reads their values, as it does those of a lab file.
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/congestion_output.h"
#include "cli/switch_client.h"
#include "fabric/spelling.h"

namespace hicain::cli {
namespace {

using nlohmann::json;

// Gathers a command's arguments into the fields of a request.
class Request {
 public:
  Request(Command command, const char* name) : command_(command) { state_->fixed["command"] = name; }

  // The field of "--max-threshold" is "max_threshold", and that of "PORT" is "port".
  Option argument(const std::string& name, const std::string& help) {
    return command_.option(name, state_->values[field_of(name)], help);
  }
  Request& ports() {
    argument("PORT", kPortsHelp).required();
    return *this;
  }
  Request& setting(const std::string& name, const std::string& value_name, const std::string& help) {
    argument(name, help).value_name(value_name);
    state_->settings.push_back(name);
    return *this;
  }
  Request& field(const std::string& name, json value) {
    state_->fixed[name] = std::move(value);
    return *this;
  }

  // `complete` adds the fields that are not plain arguments. With settings, at least one field is needed.
  void send(Printer print, std::function<void(json&)> complete = {}) {
    command_.action([state = state_, print, complete = std::move(complete)](const Globals& globals) {
      json request = state->fixed;
      for (const auto& [field, value] : state->values) {
        if (value) request[field] = *value;
      }
      if (complete) complete(request);
      const size_t changes = request.size() - 1 - request.count("port") - request.count("switch");
      if (changes == 0 && !state->settings.empty())
        throw std::runtime_error(fmt::format("name what to set: {}", fmt::join(state->settings, ", ")));
      return show(globals, connect(globals).call(request), print);
    });
  }
  void mention(const std::string& setting) { state_->settings.push_back(setting); }

 private:
  struct State {
    json fixed;
    std::map<std::string, std::optional<std::string>> values;
    std::vector<std::string> settings;
  };

  static std::string field_of(const std::string& name) {
    return fabric::keyword(name.substr(name.find_first_not_of('-')));
  }

  Command command_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

void add_status(Command parent, const char* name, Printer print) {
  Request request(parent.subcommand("status", "Show the settings"), name);
  request.argument("PORT", std::string(kPortsHelp) + " (the default)");
  request.send(print);
}

void add_pfc(Command pfc) {
  Request(pfc.subcommand("enable", "Make these priorities lossless, and no others"), "pfc.set")
      .ports()
      .setting("--priorities", "3[,4]", "From 0 to 7; --tclass 106 is priority 3")
      .send(print_pfc);
  Request(pfc.subcommand("disable", "Make every priority lossy"), "pfc.set")
      .ports()
      .field("priorities", json::array())
      .send(print_pfc);
  add_status(pfc, "pfc.show", print_pfc);
}

void add_ecn(Command ecn) {
  Command set = ecn.subcommand("set", "Change when frames are marked; any value turns marking on");
  Request request(set, "ecn.set");
  const auto flags = std::make_shared<std::pair<bool, bool>>();
  set.flag("--enable", flags->first, "Mark frames");
  set.flag("--disable", flags->second, "Mark none");
  request.mention("--enable, --disable");
  request.ports()
      .setting("--threshold", "BYTES", "The length of queue at which marking starts")
      .setting("--max-threshold", "BYTES", "Beyond this every frame is marked (default: 10 x --threshold)")
      .setting("--probability", "PERCENT", "The chance of a mark at --max-threshold")
      .send(print_ecn, [flags](json& fields) {
        const auto [enable, disable] = *flags;
        if (enable && disable) throw std::runtime_error("give --enable or --disable, not both");
        if (enable || disable) fields["enabled"] = enable;
      });
  add_status(ecn, "ecn.show", print_ecn);
}

void add_qos(Command qos) {
  Command set = qos.subcommand("set", "Change how frames get their priority, and when they are paused");
  Request request(set, "qos.set");
  const auto map = std::make_shared<std::vector<std::string>>();
  request.ports().setting("--trust", "dscp|pcp", "Which field of a frame gives its priority");
  set.option("--dscp", *map, "Priorities of DSCPs, as 26:3,40-47:5, or default").value_name("DSCP:PRIORITY");
  request.mention("--dscp");
  request.setting("--headroom", "BYTES", "Room for what arrives after a pause, or auto")
      .setting("--pause-threshold", "BYTES", "What a lossless priority may hold before a pause, or auto")
      .setting("--watchdog", "TIME", "How long a queue may stay paused, or off")
      .send(print_qos, [map](json& fields) {
        if (!map->empty()) fields["dscp"] = *map;
      });
  add_status(qos, "qos.show", print_qos);
}

void add_ets(Command ets) {
  Request(ets.subcommand("set", "Change the shares"), "ets.set")
      .ports()
      .setting("--weights", "W0,...,W7", "Percent for each class, 100 in all; 0 is strict priority")
      .setting("--classes", "C0,...,C7", "The class of each priority (default: its own)")
      .send(print_ets);
  add_status(ets, "ets.show", print_ets);
}

void add_buffer(Command buffer) {
  constexpr const char* kHelp = "A switch's name (default: all)";
  Request set(buffer.subcommand("set", "Change it"), "buffer.set");
  set.argument("SWITCH", kHelp);
  set.setting("--size", "BYTES", "Such as 12MB, or auto")
      .setting("--alpha", "FACTOR", "A queue may take this many times what is free")
      .send(print_buffers);
  Request status(buffer.subcommand("status", "Show its size and its use"), "buffer.show");
  status.argument("SWITCH", kHelp);
  status.send(print_buffers);
}

void add_dcqcn(Command dcqcn) {
  Command set = dcqcn.subcommand("set", "Change them for the whole lab");
  Request request(set, "dcqcn.set");
  const auto values = std::make_shared<std::vector<std::string>>();
  set.option("PARAMETER", *values, "NAME=VALUE or NAME=auto; `dcqcn status` lists the names");
  request.mention("NAME=VALUE");
  request.setting("--tuning", "scaled|paper|nvidia", "A whole set of values, in place of all earlier ones")
      .send(print_dcqcn, [values](json& fields) {
        for (const std::string& value : *values) {
          const size_t sign = value.find('=');
          const std::string name = fabric::keyword(value.substr(0, sign));
          if (sign == std::string::npos || fields.contains(name)) {
            throw std::runtime_error(fmt::format(
                "{} is not NAME=VALUE with a new name; write it like rpg_ai_rate=40", fabric::quote(value)));
          }
          fields[name] = value.substr(sign + 1);
        }
      });
  Request status(dcqcn.subcommand("status", "Show the values"), "dcqcn.show");
  status.argument("PORT", "At this port's rate (default: the lab's highest)");
  status.send(print_dcqcn);
}

}  // namespace

void add_line_commands(Command port) {
  Request rate(port.subcommand("set-rate", "Set the rate of a port's cable"), "port.set-rate");
  rate.ports().argument("RATE", "Such as 1G or 100 Mbps, or none").required();
  rate.send(print_lines);
  Request delay(port.subcommand("set-delay", "Set the time that a port's cable takes, each way"),
                "port.set-delay");
  delay.ports().argument("DELAY", "Such as 5us, or 0").required();
  delay.send(print_lines);
}

void add_congestion_commands(Command program) {
  constexpr const char* kHeading = "Lossless Ethernet";
  add_pfc(program.subcommand("pfc", "Priority flow control: pause instead of dropping", kHeading));
  add_ecn(program.subcommand("ecn", "Mark frames that leave a long queue", kHeading));
  add_qos(program.subcommand("qos", "Priorities, headroom and the watchdog", kHeading));
  add_ets(program.subcommand("ets", "How priorities share a port's rate", kHeading));
  add_buffer(program.subcommand("buffer", "The buffer that a switch's ports share", kHeading));
  add_dcqcn(program.subcommand("dcqcn", "The parameters of the adapters' congestion control", kHeading));
}

}  // namespace hicain::cli
