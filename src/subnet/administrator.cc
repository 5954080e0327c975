#include "subnet/administrator.h"

#include <algorithm>

#include "subnet/records.h"

namespace hicain::subnet {

using namespace wire;

namespace {

constexpr uint8_t kClassVersion = 2;

void find_class(const Topology& /*topology*/, Query& query) {
  Record info;
  info.set(class_port_info::kBaseVersion, 1);
  info.set(class_port_info::kClassVersion, kClassVersion);
  info.set(class_port_info::kCapabilities, sa::kHasMulticast | sa::kHasCapabilityMatch);
  info.set(class_port_info::kCapabilities2, sa::kHasExtendedSpeeds | sa::kHasSendOnlyFullMembers);
  info.set(class_port_info::kResponseTime, kResponseTime);
  query.add(info);
}

struct RecordKind {
  uint16_t id;
  size_t size;
  std::span<const Field> components;  // With none, a query's mask is ignored.
  void (*find)(const Topology&, Query&);
};

constexpr size_t kClassPortInfoSize = 72;

constexpr auto kRecordKinds = std::to_array<RecordKind>({
    {class_port_info::kId, kClassPortInfoSize, {}, find_class},
    {node_record::kId, node_record::kSize, node_record::kComponents, find_nodes},
    {port_record::kId, port_record::kSize, port_record::kComponents, find_ports},
    {switch_record::kId, switch_record::kSize, switch_record::kComponents, find_switches},
    {linear_record::kId, kBlockRecordSize, linear_record::kComponents, find_linear_blocks},
    {multicast_record::kId, kBlockRecordSize, multicast_record::kComponents, find_multicast_blocks},
    {sm_record::kId, sm_record::kSize, sm_record::kComponents, find_managers},
    {link_record::kId, link_record::kSize, link_record::kComponents, find_links},
    {guid_record::kId, kBlockRecordSize, guid_record::kComponents, find_guids},
    {pkey_record::kId, kBlockRecordSize, pkey_record::kComponents, find_pkeys},
    {path_record::kId, path_record::kSize, path_record::kComponents, find_paths},
    {member_record::kId, member_record::kSize, member_record::kComponents, nullptr},
    // Nobody can register a service or subscribe to events, so these tables are empty.
    {kServiceRecordId, 0, {}, nullptr},
    {kSubscriptionRecordId, 0, {}, nullptr},
});

}  // namespace

void Administrator::receive(const EndPort& requester, const Datagram& request) {
  if (request.mad.is_response()) return;
  const auto [first, end] = transfers_.equal_range(requester.at);
  const auto running = std::find_if(first, end, [&](const auto& entry) {
    return entry.second.transaction() == request.mad.get(mad::kTransaction);
  });
  if (request.mad.get<bool>(rmpp::kIsActive) && request.mad.get(rmpp::kType) != rmpp::kData) {
    if (running != end) running->second.on_reply(request.mad);
    return;
  }
  // The request has been sent again while its answer is on the way.
  if (running != end && !running->second.is_over()) return;

  // Refused before any work is done, so that a flood of queries cannot hold up forwarding.
  const bool too_many =
      request.mad.method() == Method::kGetTable && transfers_.count(requester.at) >= kTransfersPerPort;
  Answer result = too_many ? Answer{MadStatus::kNoResources} : answer(requester, request.mad);
  Datagram response = request;
  response.turn_round();
  response.pkey |= kFullMember;
  Mad& message = response.mad;
  message.respond(result.status);
  message.fill(rmpp::kHeader, Record().bytes);
  message.set(sa::kSmKey, 0);
  message.set(sa::kRecordWords, result.record_size / 8);
  if (result.status == MadStatus::kOk) message.fill(sa::kData, Record().bytes);

  if (result.status == MadStatus::kOk && message.method() == Method::kGetTableResponse) {
    transfers_.emplace(requester.at, Transfer(response, std::move(result.records)));
    return;
  }
  message.fill(sa::kData, result.records);
  topology_.switches[requester.at.index].control->send(requester.at.port, response);
}

Administrator::Answer Administrator::answer(const EndPort& requester, const Mad& request) {
  if (request.get(mad::kBaseVersion) != 1 || request.get(mad::kClassVersion) != kClassVersion)
    return {MadStatus::kBadVersion};
  const Method method = request.method();
  const bool changes = method == Method::kSet || method == Method::kDelete;
  if (!changes && method != Method::kGet && method != Method::kGetTable)
    return {MadStatus::kUnsupportedMethod};
  const auto* kind = std::ranges::find(kRecordKinds, request.attribute(), &RecordKind::id);
  const bool of_members = request.attribute() == member_record::kId;
  if (kind == kRecordKinds.end() || (changes && !of_members)) return {MadStatus::kUnsupportedAttribute};

  Query query(request, requester, kind->components, kind->size);
  if (!kind->components.empty() && query.names_unknown()) return {MadStatus::kInvalidRequest};
  if (changes) {
    const MadStatus status = method == Method::kSet ? groups_.join(query) : groups_.leave(query);
    return {.status = status, .record_size = kind->size, .records = query.take_answer()};
  }
  if (of_members) groups_.find(query);
  if (kind->find != nullptr) kind->find(topology_, query);
  if (query.overflowed()) return {MadStatus::kNoResources};

  Answer result{.record_size = kind->size, .records = query.take_answer()};
  if (method == Method::kGet && result.records.empty()) return {MadStatus::kNoRecords};
  if (method == Method::kGet && result.records.size() > kind->size) return {MadStatus::kTooManyRecords};
  return result;
}

void Administrator::poll(Time now) {
  for (auto& [at, transfer] : transfers_) {
    while (const auto segment = transfer.next_segment(now)) {
      topology_.switches[at.index].control->send(at.port, *segment);
    }
  }
  std::erase_if(transfers_, [](const auto& entry) { return entry.second.is_over(); });
}

Time Administrator::deadline() const {
  Time first = kNever;
  for (const auto& [at, transfer] : transfers_) first = std::min(first, transfer.deadline());
  return first;
}

void Administrator::forget(SwitchPort at) {
  transfers_.erase(at);
  groups_.forget(at);
}

}  // namespace hicain::subnet
