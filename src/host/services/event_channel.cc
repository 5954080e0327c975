// librdmacm has used only the commands that take any address family since it found AF_IB supported, so those
// that take only IP are not served.
#include "host/services/event_channel.h"

#include <cstring>

#include "host/services/rdma_cm.h"

namespace hicain::host::services {

using std::chrono::milliseconds;

namespace {

// Newer than some systems' headers.
constexpr uint32_t kWriteEventCommand = 24;
struct WriteEvent {
  uint32_t id, reserved, event, status;
  uint64_t argument;
};

constexpr size_t kMaxOptionSize = 4096;
constexpr size_t kMaxEvents = size_t{1} << 18;
constexpr uint32_t kUsablePath = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;

rdma_ucm_query_addr_resp describe_addresses(const CmId& id, bool as_gids) {
  rdma_ucm_query_addr_resp answer{};
  answer.src_size = (as_gids ? id.as_infiniband(true) : id.source()).emit(&answer.src_addr);
  answer.dst_size = (as_gids ? id.as_infiniband(false) : id.destination()).emit(&answer.dst_addr);
  if (!id.port()) return answer;
  const LocalPort& local = id.port()->local;
  answer.node_guid = wire::swap_be(local.node_guid);
  answer.ibdev_index = local.device_index;
  answer.port_num = local.number();
  answer.pkey = wire::swap_be(id.pkey());
  return answer;
}

struct PathAnswer {
  uint32_t count = 0, reserved = 0;
  uint32_t flags = 0, padding = 0;
  PathRecord path;
};

int set_option(Caller& caller, CmId& id, const rdma_ucm_set_option& request) {
  if (request.optlen > kMaxOptionSize) return EINVAL;
  Bytes value(request.optlen);
  if (!caller.read(request.optval, value)) return EFAULT;
  if (request.level == RDMA_OPTION_ID) return id.set_option(request.optname, value);
  if (request.level != RDMA_OPTION_IB || request.optname != RDMA_OPTION_IB_PATH) return ENOSYS;
  if (value.size() % sizeof(ib_path_rec_data) != 0) return EINVAL;
  for (size_t at = 0; at < value.size(); at += sizeof(ib_path_rec_data)) {
    ib_path_rec_data entry;
    std::memcpy(&entry, &value[at], sizeof entry);
    PathRecord path;
    std::ranges::copy(nic::bytes_of(entry.path_rec), path.bytes.begin());
    if (entry.flags == kUsablePath) return id.set_path(path);
  }
  return EINVAL;
}

int resolve_address(CmId& id, const rdma_ucm_resolve_addr& request) {
  const auto source = SocketAddress::parse(&request.src_addr, request.src_size);
  const auto destination = SocketAddress::parse(&request.dst_addr, request.dst_size);
  if (request.reserved != 0 || (request.src_size != 0 && !source) || !destination) return EINVAL;
  return id.resolve_address(source, *destination, milliseconds(request.timeout_ms));
}

}  // namespace

struct EventChannel::Command {
  // What an older library leaves out reads as zero.
  template <typename Request>
  [[nodiscard]] Request read() const {
    Request request{};
    std::copy_n(body.begin(), std::min(body.size(), sizeof request), nic::bytes_of(request).begin());
    return request;
  }

  // An older library has room only for the first `least` bytes.
  template <typename Answer>
  [[nodiscard]] int answer(uint64_t address, const Answer& value, size_t least = sizeof(Answer)) const {
    if (header.out < least) return ENOSPC;
    return caller.write(address, nic::bytes_of(value).first(std::min<size_t>(header.out, sizeof value)))
               ? 0
               : EFAULT;
  }

  Caller& caller;
  rdma_ucm_cmd_hdr header{};
  std::span<const uint8_t> body;
};

EventChannel::~EventChannel() {
  std::vector<const CmId*> own;
  cm_.for_each([&](const CmId& id) {
    if (id.channel == this) own.push_back(&id);
  });
  for (const CmId* id : own) cm_.destroy(*id);
}

int64_t EventChannel::write(Caller& caller, std::span<const uint8_t> bytes) {
  Command command{.caller = caller};
  if (bytes.size() < sizeof command.header) return -EINVAL;
  std::memcpy(&command.header, bytes.data(), sizeof command.header);
  if (command.header.in > bytes.size() - sizeof command.header) return -EINVAL;
  command.body = bytes.subspan(sizeof command.header, command.header.in);
  const int error = run(command);
  return error != 0 ? -error : static_cast<int64_t>(bytes.size());
}

template <typename Request, typename Handle>
int EventChannel::with_id(const Command& command, bool needs_port, Handle handle) {
  const auto request = command.read<Request>();
  CmId* id = cm_.find(request.id);
  if (!id) return ENOENT;
  if (id->is_removed() && command.header.cmd != RDMA_USER_CM_CMD_DESTROY_ID) return ENXIO;
  return id->channel != this || (needs_port && !id->port()) ? EINVAL : handle(*id, request);
}

int EventChannel::run(const Command& command) {
  switch (command.header.cmd) {
    case RDMA_USER_CM_CMD_CREATE_ID: return create_id(command);
    case RDMA_USER_CM_CMD_GET_EVENT: return get_event(command);
    case RDMA_USER_CM_CMD_MIGRATE_ID: return migrate(command);
    case RDMA_USER_CM_CMD_LEAVE_MCAST: return leave_group(command);
    case RDMA_USER_CM_CMD_DESTROY_ID:
      return with_id<rdma_ucm_destroy_id>(
          command, false, [&](CmId& id, const auto& request) { return destroy_id(command, id, request); });
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      return with_id<rdma_ucm_join_mcast>(
          command, true, [&](CmId& id, const auto& request) { return join_group(command, id, request); });
    case RDMA_USER_CM_CMD_SET_OPTION:
      return with_id<rdma_ucm_set_option>(command, false, [&](CmId& id, const auto& request) {
        return set_option(command.caller, id, request);
      });
    case RDMA_USER_CM_CMD_BIND:
      return with_id<rdma_ucm_bind>(command, false, [](CmId& id, const auto& request) {
        const auto address = SocketAddress::parse(&request.addr, request.addr_size);
        return address && request.reserved == 0 ? id.bind(*address) : EINVAL;
      });
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
      return with_id<rdma_ucm_resolve_addr>(command, false, resolve_address);
    case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
      return with_id<rdma_ucm_resolve_route>(command, true, [](CmId& id, const auto& request) {
        return id.resolve_route(milliseconds(request.timeout_ms));
      });
    case RDMA_USER_CM_CMD_QUERY:
      return with_id<rdma_ucm_query>(command, false, [&](const CmId& id, const auto& request) {
        if (request.option == RDMA_USER_CM_QUERY_PATH) {
          const PathAnswer answer =
              id.path() ? PathAnswer{.count = 1, .flags = kUsablePath, .path = *id.path()} : PathAnswer();
          return command.answer(request.response, answer, offsetof(PathAnswer, flags));
        }
        if (request.option > RDMA_USER_CM_QUERY_GID) return ENOSYS;
        return command.answer(request.response,
                              describe_addresses(id, request.option == RDMA_USER_CM_QUERY_GID),
                              offsetof(rdma_ucm_query_addr_resp, ibdev_index));
      });
    case RDMA_USER_CM_CMD_LISTEN:
      return with_id<rdma_ucm_listen>(
          command, false, [](CmId& id, const auto& request) { return id.listen(request.backlog); });
    case RDMA_USER_CM_CMD_CONNECT:
      return with_id<rdma_ucm_connect>(command, true, [](CmId& id, const auto& request) {
        return id.connect(request.conn_param, request.ece);
      });
    case RDMA_USER_CM_CMD_ACCEPT:
      return with_id<rdma_ucm_accept>(command, true, [](CmId& id, const auto& request) {
        const int error = id.accept(request.conn_param, request.ece);
        if (error == 0 && request.conn_param.valid != 0) id.cookie = request.uid;
        return error;
      });
    case RDMA_USER_CM_CMD_REJECT:
      return with_id<rdma_ucm_reject>(command, true, [](CmId& id, const auto& request) {
        return id.reject(request.reason != 0 ? request.reason : uint16_t{wire::cm::rej::kConsumer},
                         std::span(request.private_data).first(request.private_data_len));
      });
    case RDMA_USER_CM_CMD_DISCONNECT:
      return with_id<rdma_ucm_disconnect>(command, true,
                                          [](CmId& id, const auto& /*request*/) { return id.disconnect(); });
    case RDMA_USER_CM_CMD_NOTIFY:
      return with_id<rdma_ucm_notify>(command, true, [](CmId& id, const auto& request) {
        return request.event == HICAIN_EVENT_COMM_EST ? id.notify_established() : EINVAL;
      });
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
      return with_id<rdma_ucm_init_qp_attr>(command, true, [&](CmId& id, const auto& request) {
        ib_uverbs_qp_attr answer{};
        const int error =
            request.qp_state > HICAIN_QPS_ERR ? EINVAL : id.describe_qp(request.qp_state, answer);
        return error != 0 ? error : command.answer(request.response, answer);
      });
    case kWriteEventCommand:
      return with_id<WriteEvent>(command, false, [&](CmId& id, const WriteEvent& request) {
        if (CmEvent{request.event} != CmEvent::kUser && CmEvent{request.event} != CmEvent::kInternal)
          return EINVAL;
        if (events_.size() >= kMaxEvents) return ENOMEM;
        Entry entry{.owner = &id,
                    .event = {id.cookie, id.number(), request.event, request.status, blank_event().param}};
        std::memcpy(&entry.event.param, &request.argument, sizeof request.argument);
        post(entry);
        return 0;
      });
    default: return command.header.cmd < kWriteEventCommand ? ENOSYS : EINVAL;
  }
}

int EventChannel::create_id(const Command& command) {
  const auto request = command.read<rdma_ucm_create_id>();
  uint8_t type = request.qp_type;
  if (request.ps == RDMA_PS_TCP) {
    type = HICAIN_QPT_RC;
  } else if (request.ps == RDMA_PS_UDP || request.ps == RDMA_PS_IPOIB) {
    type = HICAIN_QPT_UD;
  } else if (request.ps != RDMA_PS_IB) {
    return EINVAL;
  }
  CmId* id = cm_.create(*this, request.ps, type);
  if (!id) return ENOMEM;
  id->cookie = request.uid;
  const int error = command.answer(request.response, rdma_ucm_create_id_resp{id->number()});
  if (error != 0) cm_.destroy(*id);
  return error;
}

void EventChannel::post(const Entry& entry) {
  events_.push_back(entry);
  set_readable(true);
}

int EventChannel::get_event(const Command& command) {
  if (events_.empty()) return EAGAIN;
  const Entry& entry = events_.front();
  if (const int error = command.answer(command.read<rdma_ucm_get_event>().response, entry.event,
                                       offsetof(rdma_ucm_event_resp, reserved))) {
    return error;
  }
  ++entry.owner->events_read;
  if (entry.child) entry.owner->on_request_read();
  if (entry.group != 0) ++entry.owner->groups.at(entry.group).events_read;
  events_.pop_front();
  set_readable(!events_.empty());
  return 0;
}

template <typename Predicate>
std::list<EventChannel::Entry> EventChannel::take_events(Predicate predicate) {
  std::list<Entry> taken;
  for (auto next = events_.begin(); next != events_.end();) {
    const auto entry = next++;
    if (predicate(*entry)) taken.splice(taken.end(), events_, entry);
  }
  set_readable(!events_.empty());
  return taken;
}

// The library waits until the application has acknowledged as many events as this reports.
int EventChannel::destroy_id(const Command& command, CmId& id, const rdma_ucm_destroy_id& request) {
  if (command.caller.has_other_reader() && std::ranges::find(events_, &id, &Entry::owner) != events_.end())
    return EBUSY;
  const rdma_ucm_destroy_id_resp answer{id.events_read};
  destroy(id);
  return command.answer(request.response, answer);
}

void EventChannel::destroy(CmId& id) {
  for (const Entry& entry :
       take_events([&](const Entry& each) { return each.owner == &id || each.child == &id; })) {
    if (entry.child && entry.child != &id) destroy(*entry.child);
  }
  cm_.destroy(id);
}

int EventChannel::migrate(const Command& command) {
  const auto request = command.read<rdma_ucm_migrate_id>();
  auto* old = dynamic_cast<EventChannel*>(command.caller.file(static_cast<int>(request.fd)));
  CmId* id = cm_.find(request.id);
  if (!id) return ENOENT;
  if (id->channel != old ||
      std::ranges::any_of(old->events_, [&](const Entry& each) { return each.child == id; })) {
    return EINVAL;
  }
  // Requests that wait go along with their listener.
  std::set<const CmId*> moved{id};
  for (const Entry& entry : old->events_) {
    if (entry.owner == id && entry.child) moved.insert(entry.child);
  }
  id->channel = this;
  for (const Entry& entry : old->take_events([&](const Entry& each) { return moved.contains(each.owner); })) {
    if (entry.child) entry.child->channel = this;
    post(entry);
  }
  return command.answer(request.response, rdma_ucm_migrate_resp{id->events_read});
}

int EventChannel::join_group(const Command& command, CmId& id, const rdma_ucm_join_mcast& request) {
  const auto address = SocketAddress::parse(&request.addr, request.addr_size);
  if (!address || request.join_flags > RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER) return EINVAL;
  if (id.groups.size() == HICAIN_MAX_MCAST_GROUPS) return ENOMEM;
  const uint32_t group = cm_.next_number();
  if (const int error = command.answer(request.response, rdma_ucm_create_id_resp{group})) return error;
  return id.join(group, request.uid, *address, request.join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
}

int EventChannel::leave_group(const Command& command) {
  const auto request = command.read<rdma_ucm_destroy_id>();
  CmId* member = nullptr;
  cm_.for_each([&](CmId& id) {
    if (id.channel == this && id.groups.contains(request.id)) member = &id;
  });
  if (!member) return ENOENT;
  take_events([&](const Entry& entry) { return entry.group == request.id; });
  const auto group = member->groups.extract(request.id);
  return command.answer(request.response, rdma_ucm_destroy_id_resp{group.mapped().events_read});
}

}  // namespace hicain::host::services
