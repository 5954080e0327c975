#include "tools/mlnx_qos/dcb.h"

#include <fmt/format.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <cstring>
#include <stdexcept>

namespace hicain::dcb {
namespace {

void check(int result) {
  if (result < 0) throw std::runtime_error(fmt::format("netlink failed: {}", nl_geterror(result)));
}

const char* explain(int error) {
  switch (error) {
    case EINVAL: return "the driver refuses; dmesg has its reason";
    case ENOENT: return "there is no such entry";
    case EPERM: return "only root may do that";
    case EOPNOTSUPP: return "its driver or the kernel lacks that part of DCB";
    default: return std::strerror(error);
  }
}

nlattr* find(nl_msg* message, dcbnl_attrs type) {
  nlattr* found = nlmsg_find_attr(nlmsg_hdr(message), sizeof(dcbmsg), type);
  if (found == nullptr) check(-NLE_MISSING_ATTR);
  return found;
}

template <typename Visit>
void for_each_in(const nlattr* nest, Visit visit) {
  int left = nla_len(nest);
  for (auto* entry = static_cast<nlattr*>(nla_data(nest)); nla_ok(entry, left);
       entry = nla_next(entry, &left)) {
    visit(entry);
  }
}

template <typename Value>
void copy(const nlattr* attribute, Value& value) {
  nla_memcpy(&value, attribute, sizeof value);
}

}  // namespace

Interface::Interface(std::string name) : name_(std::move(name)), socket_(nl_socket_alloc(), nl_socket_free) {
  if (if_nametoindex(name_.c_str()) == 0) {
    throw std::runtime_error(fmt::format("there is no interface '{}'; `ip link` lists them", name_));
  }
  nl_socket_disable_auto_ack(socket_.get());
  check(nl_connect(socket_.get(), NETLINK_ROUTE));
}

void Interface::fail(const char* deed, int error) const {
  throw std::runtime_error(fmt::format("cannot {} of {}: {}", deed, name_, explain(error)));
}

Interface::Message Interface::request(dcbnl_commands command) const {
  Message message(nlmsg_alloc_simple(command == DCB_CMD_IEEE_GET ? RTM_GETDCB : RTM_SETDCB, 0), nlmsg_free);
  dcbmsg header{.cmd = static_cast<uint8_t>(command)};
  check(nlmsg_append(message.get(), &header, sizeof header, NLMSG_ALIGNTO));
  check(nla_put_string(message.get(), DCB_ATTR_IFNAME, name_.c_str()));
  return message;
}

// libnl's own reading of an error would lose its errno.
Interface::Message Interface::exchange(const Message& message, const char* deed) {
  check(nl_send_auto(socket_.get(), message.get()));
  sockaddr_nl sender{};
  unsigned char* bytes = nullptr;
  check(nl_recv(socket_.get(), &sender, &bytes, nullptr));
  const std::unique_ptr<nlmsghdr, decltype(&std::free)> header(reinterpret_cast<nlmsghdr*>(bytes), std::free);
  if (header->nlmsg_type == NLMSG_ERROR) fail(deed, -static_cast<nlmsgerr*>(nlmsg_data(header.get()))->error);
  return {nlmsg_convert(header.get()), nlmsg_free};
}

// The driver's verdict is one byte of the answer: a negative errno, or for the DCBX mode just 1.
void Interface::change(const Message& message, dcbnl_attrs verdict, const char* deed) {
  const Message answer = exchange(message, deed);
  const int8_t result = nla_get_s8(find(answer.get(), verdict));
  if (result != 0) fail(deed, result < 0 ? -result : EINVAL);
}

Settings Interface::read() {
  const Message answer = exchange(request(DCB_CMD_IEEE_GET), "read the settings");
  Settings settings{.dcbx = nla_get_u8(find(answer.get(), DCB_ATTR_DCBX))};
  const auto take_entry = [&](const nlattr* attribute) {
    dcb_app entry{};
    copy(attribute, entry);
    if (entry.selector == IEEE_8021QAZ_APP_SEL_DSCP) settings.dscp_entries.push_back(entry);
  };
  for_each_in(find(answer.get(), DCB_ATTR_IEEE), [&](const nlattr* attribute) {
    switch (nla_type(attribute)) {
      case DCB_ATTR_IEEE_PFC: return copy(attribute, settings.pfc);
      case DCB_ATTR_IEEE_ETS: return copy(attribute, settings.ets);
      case DCB_ATTR_IEEE_MAXRATE: return copy(attribute, settings.max_rates);
      case DCB_ATTR_DCB_BUFFER: return copy(attribute, settings.buffers);
      case DCB_ATTR_IEEE_APP_TABLE: return for_each_in(attribute, take_entry);
    }
  });
  return settings;
}

void Interface::set_dcbx(uint8_t mode) {
  const Message message = request(DCB_CMD_SDCBX);
  check(nla_put_u8(message.get(), DCB_ATTR_DCBX, mode));
  change(message, DCB_ATTR_DCBX, "set the DCBX mode");
}

template <typename Value>
void Interface::set_ieee(ieee_attrs type, const Value& value, const char* deed) {
  const Message message = request(DCB_CMD_IEEE_SET);
  nlattr* ieee = nla_nest_start(message.get(), DCB_ATTR_IEEE);
  check(nla_put(message.get(), type, sizeof value, &value));
  nla_nest_end(message.get(), ieee);
  change(message, DCB_ATTR_IEEE, deed);
}

void Interface::set(const ieee_pfc& pfc) {
  set_ieee(DCB_ATTR_IEEE_PFC, pfc, "set the PFC");
}

void Interface::set(const ieee_ets& ets) {
  set_ieee(DCB_ATTR_IEEE_ETS, ets, "set the traffic classes");
}

void Interface::set(const ieee_maxrate& rates) {
  set_ieee(DCB_ATTR_IEEE_MAXRATE, rates, "set the rate limits");
}

void Interface::set(const dcbnl_buffer& buffers) {
  set_ieee(DCB_ATTR_DCB_BUFFER, buffers, "set the buffers");
}

void Interface::change_entries(dcbnl_commands command, std::span<const dcb_app> entries, const char* deed) {
  if (entries.empty()) return;
  const Message message = request(command);
  nlattr* ieee = nla_nest_start(message.get(), DCB_ATTR_IEEE);
  nlattr* table = nla_nest_start(message.get(), DCB_ATTR_IEEE_APP_TABLE);
  for (const dcb_app& entry : entries) check(nla_put(message.get(), DCB_ATTR_IEEE_APP, sizeof entry, &entry));
  nla_nest_end(message.get(), table);
  nla_nest_end(message.get(), ieee);
  change(message, DCB_ATTR_IEEE, deed);
}

void Interface::add(std::span<const dcb_app> entries) {
  change_entries(DCB_CMD_IEEE_SET, entries, "add to the DSCP entries");
}

void Interface::remove(std::span<const dcb_app> entries) {
  change_entries(DCB_CMD_IEEE_DEL, entries, "delete from the DSCP entries");
}

}  // namespace hicain::dcb
