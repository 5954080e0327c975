// Asks the subnet administrator for paths, and keeps the port's memberships of multicast groups.
#pragma once

#include <list>
#include <set>

#include "host/services/mad_agent.h"
#include "wire/admin_records.h"

namespace hicain::host::services {

// The wanted record, and which of its components count.
struct SaQuery {
  wire::Record record;
  std::vector<wire::Field> named;

  template <typename T>
  void set(wire::Field field, T value) {
    record.set(field, value);
    named.push_back(field);
  }
  void set(wire::Field field, const wire::Gid& gid) {
    record.fill(field, gid.bytes);
    named.push_back(field);
  }
};

// The error is 0 or an errno.
using SaAnswer = std::function<void(int error, const wire::Record& record)>;

// A request is withdrawn when this is let go.
using SaRequest = std::shared_ptr<void>;

class Membership;

class SaClient {
 public:
  explicit SaClient(MadPort& port) : local_(port.local()), agent_(port, {}, false, nullptr) {}

  // The answer never comes from within the call.
  [[nodiscard]] SaRequest find_path(const SaQuery& query, Duration timeout, SaAnswer answer);
  // The subnet may have forgotten every membership. Their owners hear ENETRESET.
  void reset_memberships();

 private:
  friend class Membership;

  // The group and the join state.
  using Kind = std::pair<wire::Gid, uint8_t>;

  SaRequest ask(wire::Method method, uint16_t attribute, std::span<const wire::Field> components,
                const SaQuery& query, Duration timeout, SaAnswer answer);
  void leave_if_unused(const Kind& kind);

  const LocalPort& local_;
  MadAgent agent_;
  uint32_t last_transaction_ = 0;
  std::list<Membership*> memberships_;
  std::set<Kind> joined_;
  std::map<Kind, SaRequest> leaving_;
};

// Joins a group for as long as it lives. The port leaves when the last of its kind has gone.
class Membership {
 public:
  // `query` names the group and the join state. `answer` is called again if the membership is lost.
  Membership(SaClient& client, SaQuery query, SaAnswer answer);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

 private:
  friend class SaClient;

  void lose(int error);

  SaClient& client_;
  SaClient::Kind kind_;
  SaAnswer answer_;
  SaRequest request_;
  Lifeline lifeline_;
};

// The address of the group that a member record describes.
hicain_address address_of_group(const LocalPort& local, const wire::Record& group);

}  // namespace hicain::host::services
