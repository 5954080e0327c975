#include "host/services/sa_client.h"

#include <cerrno>

namespace hicain::host::services {

using namespace wire;
using namespace std::chrono_literals;

namespace {

constexpr Duration kMembershipTimeout = 3s;
constexpr Duration kShortestAttempt = 100ms;
constexpr unsigned kMaxAttempts = 10;

}  // namespace

SaRequest SaClient::ask(Method method, uint16_t attribute, std::span<const Field> components,
                        const SaQuery& query, Duration timeout, SaAnswer answer) {
  Mad request = Mad::request(MadClass::kAdministration, method, attribute);
  uint64_t mask = 0;
  for (const Field field : query.named)
    mask |= uint64_t{1} << (std::ranges::find(components, field) - components.begin());
  request.set(mad::kTransaction, agent_.transaction(++last_transaction_));
  request.set(sa::kComponents, mask);
  request.fill(sa::kData, query.record.bytes);

  const subnet::Port& port = local_.settings();
  const Peer administrator{
      .address = {.dlid = number(port.sm_lid), .port = local_.number(), .sl = port.sm_sl},
      .qpn = Qpn::kGsi,
      .pkey_index = local_.pkey_index(kDefaultPkey).value_or(0)};
  const auto attempts = std::clamp<unsigned>(timeout / kShortestAttempt, 1, kMaxAttempts);
  agent_.send({administrator, to_bytes(request)}, {timeout / attempts, attempts - 1},
              [answer = std::move(answer)](const std::optional<Datagram>& response) {
                if (!response) return answer(ETIMEDOUT, {});
                const Mad message = to_mad(response->bytes);
                answer(message.status() == MadStatus::kOk ? 0 : EINVAL, message.part<Record>(sa::kData));
              });
  return {nullptr, [this, request](void* /*nothing*/) { agent_.cancel(request); }};
}

SaRequest SaClient::find_path(const SaQuery& query, Duration timeout, SaAnswer answer) {
  return ask(Method::kGet, path_record::kId, path_record::kComponents, query, timeout, std::move(answer));
}

void SaClient::reset_memberships() {
  joined_.clear();
  leaving_.clear();
  // An owner may join again at once, or end others of its memberships.
  std::vector<std::function<void()>> notices;
  notices.reserve(memberships_.size());
  for (Membership* member : memberships_) {
    notices.emplace_back(member->lifeline_.guard([member] { member->lose(ENETRESET); }));
  }
  for (const auto& notice : notices) notice();
}

void SaClient::leave_if_unused(const Kind& kind) {
  if (kind.first == Gid() || std::ranges::find(memberships_, kind, &Membership::kind_) != memberships_.end())
    return;
  joined_.erase(kind);
  SaQuery query;
  query.set(member_record::kMgid, kind.first);
  query.set(member_record::kPortGid, local_.settings().gid(0));
  query.set(member_record::kJoinState, kind.second);
  leaving_[kind] =
      ask(Method::kDelete, member_record::kId, member_record::kComponents, query, kMembershipTimeout,
          [this, kind](int /*error*/, const Record& /*record*/) { leaving_.erase(kind); });
}

Membership::Membership(SaClient& client, SaQuery query, SaAnswer answer)
    : client_(client),
      kind_(query.record.part<Gid>(member_record::kMgid),
            query.record.get<uint8_t>(member_record::kJoinState)),
      answer_(std::move(answer)) {
  client.memberships_.push_back(this);
  client.leaving_.erase(kind_);
  query.set(member_record::kPortGid, client.local_.settings().gid(0));
  request_ = client.ask(Method::kSet, member_record::kId, member_record::kComponents, query,
                        kMembershipTimeout, [this](int error, const Record& record) {
                          if (error != 0) return lose(error);
                          kind_.first = record.part<Gid>(member_record::kMgid);
                          client_.joined_.insert(kind_);
                          answer_(0, record);
                        });
}

void Membership::lose(int error) {
  client_.memberships_.remove(this);
  request_.reset();
  lifeline_.revoke();
  // Another may have stayed in the group only for this one's sake.
  if (client_.joined_.contains(kind_)) client_.leave_if_unused(kind_);
  std::exchange(answer_, nullptr)(error, {});
}

Membership::~Membership() {
  if (client_.memberships_.remove(this) != 0) client_.leave_if_unused(kind_);
}

hicain_address address_of_group(const LocalPort& local, const Record& group) {
  using namespace member_record;
  hicain_address address{.flow_label = group.get<uint32_t>(kFlowLabel),
                         .dlid = group.get<uint16_t>(kMlid),
                         .port = local.number(),
                         .flags = HICAIN_ADDRESS_GRH,
                         .hop_limit = group.get<uint8_t>(kHopLimit),
                         .traffic_class = group.get<uint8_t>(kTrafficClass),
                         .sl = group.get<uint8_t>(kSl),
                         .static_rate = group.get<uint8_t>(kRate.value)};
  std::ranges::copy(group.view(kMgid), std::begin(address.dgid));
  return address;
}

}  // namespace hicain::host::services
