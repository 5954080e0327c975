// Hands a request's values to the lab file's reader, and describes the settings that are then in force.
#include "fabric/congestion_commands.h"

#include "fabric/advice.h"
#include "fabric/port_report.h"
#include "fabric/port_settings.h"

namespace hicain::fabric {
namespace {

using switching::PortSettings;
using Kind = yaml::Value::Kind;

yaml::Value to_tree(const json& value) {
  if (value.is_null()) return {};
  if (!value.is_structured()) return {.kind = Kind::kText, .text = Call::as_text(value)};
  yaml::Value tree{.kind = value.is_object() ? Kind::kMap : Kind::kList};
  for (const auto& item : value.items()) {
    tree.entries.push_back(
        {.key = value.is_object() ? std::make_shared<yaml::Value>(to_tree(item.key())) : nullptr,
         .value = std::make_shared<yaml::Value>(to_tree(item.value()))});
  }
  return tree;
}

json settings_of(const Call& call) {
  json settings = call.request;
  for (const char* key : {"command", "port", "switch"}) settings.erase(key);
  if (settings.empty()) throw Refusal("the request names nothing to set");
  return settings;
}

void describe_pfc(json& result, Fabric& fabric, SwitchPort where) {
  switching::Switch& core = fabric.core(where.owner);
  const Priorities pfc = fabric.topology().at(where).settings.qos.pfc;
  result["enabled"] = pfc != 0;
  result["priorities"] = list_of(pfc);
  result["paused"] = list_of(core.paused(where.port));
  result["pausing"] = list_of(core.pausing(where.port));
  result["pfc_tx"] = core.counters(where.port).pfc_tx;
  result["pfc_rx"] = core.counters(where.port).pfc_rx;
}

void describe_ecn(json& result, Fabric& fabric, SwitchPort where) {
  const switching::Ecn& ecn = fabric.topology().at(where).settings.ecn;
  result["enabled"] = ecn.enabled;
  result["threshold"] = ecn.min_bytes;
  result["max_threshold"] = ecn.max_bytes;
  result["probability"] = std::round(ecn.probability * 1e12) / 1e10;
  result["ecn_marked"] = fabric.core(where.owner).counters(where.port).ecn_marked;
}

void describe_qos(json& result, Fabric& fabric, SwitchPort where) {
  const PortSettings& settings = fabric.topology().at(where).settings;
  result["trust"] = kTrustNames[static_cast<size_t>(settings.qos.classifier.trust)];
  result["dscp"] = settings.qos.classifier.priority_of_dscp;
  result["headroom"] = fabric.core(where.owner).headroom(where.port);
  result["headroom_auto"] = !settings.headroom;
  result["pause_threshold"] = pause_threshold(fabric, where);
  result["pause_threshold_auto"] = !settings.pause_threshold;
  result["watchdog_ns"] = settings.watchdog.count();
}

void describe_ets(json& result, const Ets& ets) {
  result["weights"] = ets.weight;
  result["classes"] = ets.class_of;
  json& strict = result["strict"] = json::array();
  for (unsigned priority = 0; priority < kPriorities; ++priority) {
    if (ets.weight[ets.class_of[priority]] == 0) strict.push_back(priority);
  }
}

json describe(Fabric& fabric, SwitchPort where, Topic topic) {
  const PortSettings& settings = fabric.topology().at(where).settings;
  json result = identify_port(fabric.topology(), where);
  Advice advice(fabric, where);
  switch (topic) {
    case Topic::kLine:
      describe_line(result, settings.line);
      advice.on_rate();
      break;
    case Topic::kPfc:
      describe_pfc(result, fabric, where);
      advice.on_pfc();
      break;
    case Topic::kEcn:
      describe_ecn(result, fabric, where);
      advice.on_ecn();
      break;
    case Topic::kQos:
      describe_qos(result, fabric, where);
      advice.on_pfc();
      break;
    case Topic::kEts:
      describe_ets(result, settings.qos.ets);
      advice.on_ets();
      break;
  }
  result["notes"] = advice.notes();
  return result;
}

}  // namespace

json set_topic(Call& call, Topic topic) {
  constexpr std::array kKeys = {"", "pfc", "ecn", "qos", "ets"};
  json wishes = settings_of(call);
  if (topic != Topic::kLine) wishes = json::object({{kKeys[static_cast<size_t>(topic)], wishes}});
  const yaml::Value tree = to_tree(wishes);
  const yaml::Fields fields({&tree, "the request"}, {}, kPortSettings);

  const Topology& lab = call.fabric.topology();
  const auto group = lab.find_port_group(call.text("port"));
  std::map<SwitchPort, PortSettings> changed;
  for (const SwitchPort where : group ? *group : std::vector{call.port()})
    read_port_settings(fields, changed[where] = lab.at(where).settings);
  call.fabric.configure(changed);
  return show_topic(call, topic);
}

json show_topic(Call& call, Topic topic) {
  return call.for_each_port([&](SwitchPort where) { return describe(call.fabric, where, topic); });
}

json set_buffer(Call& call) {
  const yaml::Value tree = to_tree(settings_of(call));
  if (call.switches().empty()) throw Refusal("only a switch has a buffer, and this lab has none");
  for (const unsigned owner : call.switches()) {
    switching::BufferSettings buffer = call.fabric.topology().switches[owner].buffer;
    read_buffer({&tree, "the buffer"}, buffer);
    call.fabric.set_buffer(owner, buffer);
  }
  return show_buffer(call);
}

json show_buffer(Call& call) {
  json buffers = json::array();
  for (const unsigned owner : call.switches()) {
    const SwitchPlan& plan = call.fabric.topology().switches[owner];
    const switching::Switch& core = call.fabric.core(owner);
    size_t queued = 0;
    for (unsigned port = 0; port < core.port_count(); ++port) {
      for (unsigned priority = 0; priority < kPriorities; ++priority)
        queued += core.queued_bytes(port, priority);
    }
    buffers.push_back({{"switch", plan.name},
                       {"size", core.buffer_size()},
                       {"size_auto", !plan.buffer.size},
                       {"alpha", plan.buffer.alpha},
                       {"queued_bytes", queued}});
  }
  return buffers;
}

json set_dcqcn(Call& call) {
  const yaml::Value tree = to_tree(settings_of(call));
  DcqcnSettings dcqcn = call.fabric.topology().dcqcn;
  read_dcqcn({&tree, "DCQCN"}, dcqcn);
  call.fabric.set_dcqcn(dcqcn);
  return show_dcqcn(call);
}

json show_dcqcn(Call& call) {
  const Network& network = call.fabric.network();
  const DcqcnSettings& dcqcn = network.topology().dcqcn;
  const BitRate rate =
      call.request.contains("port") ? network.terms(call.port()).reference_rate : network.highest_rate();
  json result = {{"tuning", kTuningNames[static_cast<size_t>(dcqcn.tuning)]},
                 {"rate", rate != 0 ? rate : kNominalRate},
                 {"chosen", json::array()}};
  const DcqcnValues values = dcqcn.values_at(rate);
  for (size_t index = 0; index < values.size(); ++index) {
    const std::string name(kDcqcnParameters[index].name);
    result["values"][name] = values[index];
    if (dcqcn.chosen[index]) result["chosen"].push_back(name);
  }
  return result;
}

}  // namespace hicain::fabric
