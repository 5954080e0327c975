// Admits a port's client, answers an adapter's greeting, and plugs the right cable into the switch.
#include "fabric/port.h"

#include <sys/socket.h>

#include <bit>

#include <fmt/core.h>

#include "base/quantity.h"
#include "fabric/log.h"
#include "link/handshake.h"
#include "link/tap.h"
#include "runtime/unix_socket.h"

namespace hicain::fabric {
namespace {

using runtime::Fd;
using Framing = link::FdCable::Framing;

// An adapter that is turned away tries again several times a second.
constexpr Duration kWarningInterval = std::chrono::seconds(60);

// Longer than an emulated guest takes between two polls when it answers a message.
constexpr Duration kLateWake = std::chrono::microseconds(40);

// Of a cable within the daemon.
constexpr size_t kLocalLaneBytes = size_t{256} << 10;
// For a line with a delay, of which this is 2.7 ms at 100 Gb/s.
constexpr size_t kLongLaneBytes = size_t{32} << 20;

// Time for the answer to a subnet manager's request to cross the link that it ends.
constexpr Duration kRetrainingDelay = std::chrono::milliseconds(50);

// A machine that is late now and then still keeps up.
constexpr Duration kLeastShortfall = std::chrono::milliseconds(100);
constexpr Duration kShortfallWindow = std::chrono::seconds(1);

pid_t peer_pid(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

Framing framing_of(Port::Client kind) {
  if (kind == Port::Client::kTap) return Framing::kTap;
  return kind == Port::Client::kStream ? Framing::kStream : Framing::kMessages;
}

}  // namespace

Plug::~Plug() {
  if (port_ != nullptr) port_->detach_device();
}

void Plug::retrain(bool come_back) {
  if (port_ == nullptr) return;
  port_->device_wants_link_ = come_back;
  port_->retrain_timer_.start(kRetrainingDelay);
}

Port::~Port() {
  if (device_ != nullptr) device_->port_ = nullptr;
  switch_.plug(id_, nullptr);
}

void Port::pair_with(Port& other) {
  partner_ = &other;
  other.partner_ = this;
  if (&other.switch_ == &switch_) return;
  client_ = other.client_ = Client::kSwitch;
  retrain();
}

Result<> Port::listen(const RunDir& dir, const std::string& socket_name) {
  if (client_ == Client::kSwitch) return {};
  for (const Client kind : {Client::kFrames, Client::kStream}) {
    const bool stream = kind == Client::kStream;
    auto listener =
        runtime::Listener::open(loop_, stream ? dir.stream_socket(socket_name) : dir.port_socket(socket_name),
                                stream ? SOCK_STREAM : SOCK_SEQPACKET, [this] { accept_clients(); });
    if (!listener) return failure(listener.error());
    listeners_.emplace_back(kind, std::move(*listener));
  }
  return {};
}

link::LinkMode Port::mode() const {
  return switch_.mode(id_) == switching::Mode::kEthernet ? link::LinkMode::kEthernet
                                                         : link::LinkMode::kInfiniBand;
}

void Port::set_terms(const LinkTerms& terms) {
  if (terms.line.rate != terms_.line.rate) {
    behind_before_window_ = switch_.counters(id_).behind;
    fell_behind_ = false;
  }
  if (std::exchange(terms_, terms) == terms) return;
  if (lane_bytes_ != 0 && lane_bytes_ < lane_bytes_needed()) return retrain();
  if (client_ == Client::kAdapter && !send_terms()) return;
  if (client_ == Client::kDevice) {
    device_->terms_ = terms_;
    device_->announce();
  }
  if (faulty_) faulty_->set_line_delay(terms_.line.delay);
  if (!faulty_ && needs_wrapper()) plug();
}

void Port::set_enabled(bool enabled) {
  if (enabled == switch_.enabled(id_)) return;
  log_info(fmt::format("port {}: set {}", name_, enabled ? "up" : "down"));
  switch_.set_enabled(id_, enabled);
  poller_.wake();
  retrain();
}

void Port::retrain() {
  if (client_ == Client::kSwitch) return link_trunk();
  relink();
  tell_partner();
}

void Port::relink() {
  if (client_ == Client::kAdapter) send_state();
  if (client_ == Client::kDevice) link_device();
}

bool Port::may_link() const {
  const auto is_willing = [](const Port& end) {
    return end.enabled() && end.client_ != Client::kNone && end.device_wants_link_;
  };
  return is_willing(*this) && (partner_ == nullptr || is_willing(*partner_));
}

// An adapter on a wire has a link only while something is at the other end.
void Port::tell_partner() {
  if (partner_ != nullptr) partner_->relink();
}

// Frames that are on their way wait in the rings, which must not be what limits the rate.
size_t Port::lane_bytes_needed() const {
  const Line& line = terms_.line;
  const size_t in_flight = bytes_in(line.delay, line.rate != 0 ? line.rate : kNominalRate);
  const size_t usual = client_ == Client::kAdapter ? link::SharedCable::kLaneBytes : kLocalLaneBytes;
  return std::bit_ceil(std::clamp(2 * in_flight, usual, kLongLaneBytes));
}

void Port::link_trunk() {
  unplug();
  partner_->unplug();
  if (!may_link()) return;
  lane_bytes_ = partner_->lane_bytes_ = lane_bytes_needed();
  local_.join(partner_->local_, lane_bytes_);
  plug();
  partner_->plug();
}

void Port::link_device() {
  unplug();
  device_->mode_ = mode();
  device_->terms_ = terms_;
  device_->announce();
  if (!may_link()) return;
  lane_bytes_ = lane_bytes_needed();
  local_.join(*device_, lane_bytes_);
  plug();
  device_->announce();
}

Result<> Port::attach_device(Plug& device) {
  if (client_ != Client::kNone) return failure(fmt::format("port {} is in use by {}", name_, occupant()));
  client_ = Client::kDevice;
  device_ = &device;
  device.port_ = this;
  retrain();
  return {};
}

void Port::detach_device() {
  unplug();
  retrain_timer_.cancel();
  client_ = Client::kNone;
  device_ = nullptr;
  device_wants_link_ = true;
  // Later, since the whole lab may be on its way out.
  if (partner_ != nullptr) retrain_timer_.start(Duration{});
}

void Port::set_faults(const FaultSettings& settings) {
  faults_ = settings;
  if (faulty_) {
    faulty_->set(settings);
    poller_.wake();
  } else {
    plug();
  }
}

Result<> Port::attach_tap(Fd tap) {
  if (client_ != Client::kNone) {
    return failure(
        fmt::format("port {} is in use by {}; choose a free one from `port list`", name_, occupant()));
  }
  if (mode() != link::LinkMode::kEthernet) {
    return failure(fmt::format("a tap carries only Ethernet; run `port set-mode {} ETH` first", name_));
  }
  const auto name = link::adopt_tap(tap);
  if (!name) return failure(name.error());
  tap_name_ = *name;
  if (!connect(std::move(tap), Client::kTap)) return failure("cannot watch the tap");
  return {};
}

Result<> Port::detach_tap() {
  if (client_ != Client::kTap) return failure(fmt::format("port {} has no tap; see `port list`", name_));
  disconnect();
  return {};
}

void Port::clear_counters() {
  switch_.counters(id_) = {};
  fault_counters() = {};
  counters_ = {};
  behind_before_window_ = {};
  fell_behind_ = false;
}

void Port::review_pace(Time now) {
  const Duration behind = switch_.counters(id_).behind;
  if (behind - behind_before_window_ >= kLeastShortfall && !std::exchange(fell_behind_, true))
    warn(*shortfall());
  if (now < window_end_) return;
  window_end_ = now + kShortfallWindow;
  behind_before_window_ = behind;
}

std::optional<std::string> Port::shortfall() const {
  if (!fell_behind_) return std::nullopt;
  return fmt::format(
      "this machine cannot keep up with a rate of {}, so the line has stood idle while frames were late; "
      "lower the rate, or use `hicain sim`",
      format_rate(terms_.line.rate));
}

void Port::check_link() {
  if (faulty_ && faulty_->up()) return;
  if (shared_ && !shared_->up()) disconnect(shared_->violation());
  if (plain_ && !plain_->up()) disconnect(plain_->violation());
}

bool Port::needs_wrapper() const {
  return faults_.any() || (plain_ && terms_.line.delay > Duration{});
}

bool Port::advance_faults(Time now) {
  if (!faulty_) return false;
  // A wrapper with nothing to add goes, as soon as that loses no frame.
  if (!needs_wrapper() && !faulty_->holds_frames()) {
    fault_counters_ = faulty_->counters();
    faulty_.reset();
    plug();
    return true;
  }
  return faulty_->advance(now);
}

void Port::wake_if_overdue(Time now) {
  if (!shared_ || !shared_->owes_wake()) {
    wake_due_ = kNever;
  } else if (wake_due_ == kNever) {
    wake_due_ = now + kLateWake;
  } else if (now >= wake_due_) {
    shared_->wake_now();
  }
}

bool Port::prepare_sleep() {
  if (!shared_) return true;
  shared_->wake_now();
  return shared_->prepare_sleep();
}

void Port::accept_clients() {
  for (const auto& [kind, listener] : listeners_) {
    for (;;) {
      // A client that has left may still have frames to deliver. Its successor waits for that.
      if (fd_ && client_ != Client::kTap && runtime::hung_up(fd_.get())) return;
      Fd socket = listener.accept();
      if (!socket) break;
      admit(std::move(socket), kind);
    }
  }
}

void Port::admit(Fd socket, Client kind) {
  if (client_ != Client::kNone) {
    ++counters_.refused_clients;
    warn(fmt::format("refused a second client, because the port is in use by {}", occupant()));
    return;
  }
  client_pid_ = peer_pid(socket);
  connect(std::move(socket), kind);
}

bool Port::connect(Fd fd, Client kind) {
  fd_ = std::move(fd);
  client_ = kind;
  may_greet_ = kind == Client::kFrames;
  watch_ = loop_.watch(fd_.get(), EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                       [this](uint32_t events) { on_ready(events); });
  if (!watch_) {
    disconnect();
    return false;
  }
  log_info(fmt::format("port {}: {} connected", name_, occupant()));
  plain_ = std::make_unique<link::FdCable>(fd_.get(), framing_of(kind),
                                           switch_.counters(id_).dropped(switching::Drop::kLinkDown));
  plug();
  tell_partner();
  return true;
}

void Port::on_ready(uint32_t events) {
  poller_.wake();
  if (may_greet_) return examine_first_message(events);
  if (plain_) return plain_->on_ready(events);
  // An adapter has nothing to say after its greeting.
  if (runtime::hung_up(fd_.get())) return disconnect();
  if ((events & EPOLLIN) != 0) disconnect("the adapter sent a message after its greeting");
}

// Until a client speaks it is taken for one that wants bare frames, since it may only ever listen.
void Port::examine_first_message(uint32_t events) {
  std::array<uint8_t, sizeof(link::Greeting) + 1> buffer{};
  const ssize_t size = ::recv(fd_.get(), buffer.data(), buffer.size(), MSG_PEEK);
  if (size < 0 && errno == EAGAIN) return plain_->on_ready(events & EPOLLOUT);

  may_greet_ = false;
  const auto greeting = link::decode<link::Greeting>(std::span(buffer).first(std::max<ssize_t>(size, 0)));
  if (!greeting) return plain_->on_ready(events | EPOLLIN);

  ::recv(fd_.get(), buffer.data(), buffer.size(), 0);
  if (greeting->version != link::kProtocolVersion) {
    runtime::send_with_fds(fd_.get(), link::encode(link::PortState{}));
    return disconnect("the adapter is from another version of HiCAIN");
  }
  client_ = Client::kAdapter;
  watch_.set_events(EPOLLIN | EPOLLRDHUP);
  send_state();
}

// Ends the adapter's link, and gives it a fresh one unless the port or its partner is down.
void Port::send_state() {
  unplug();
  link::PortState state{.mode = mode(), .port = static_cast<uint16_t>(id_)};
  std::vector<int> fds;
  if (may_link()) {
    auto cable = link::SharedCable::create(loop_, lane_bytes_needed());
    if (!cable) {
      warn(cable.error());
      return disconnect();
    }
    shared_ = std::move(*cable);
    state.lane_bytes = lane_bytes_ = lane_bytes_needed();
    fds = shared_->descriptors();
  }
  if (!send_terms()) return;
  if (runtime::send_with_fds(fd_.get(), link::encode(state), fds) < 0) return disconnect();
  log_debug(fmt::format("port {}: told the adapter that its link is {}", name_, shared_ ? "up" : "down"));
  plug();
}

// An adapter that cannot be told is hung up on, and so connects again.
bool Port::send_terms() {
  if (runtime::send_with_fds(fd_.get(), link::encode(link::Terms{.terms = terms_})) >= 0) return true;
  disconnect();
  return false;
}

void Port::plug() {
  Cable* cable = local_.up() ? &local_ : nullptr;
  if (shared_) cable = shared_.get();
  if (plain_) cable = plain_.get();
  if (cable != nullptr && needs_wrapper()) {
    faulty_ = std::make_unique<FaultCable>(*cable, faults_, runtime::now());
    faulty_->set_line_delay(terms_.line.delay);
    faulty_->counters() = fault_counters_;
    cable = faulty_.get();
  }
  switch_.plug(id_, cable);
  poller_.wake();
}

void Port::unplug() {
  switch_.plug(id_, nullptr);
  fault_counters_ = fault_counters();
  faulty_.reset();
  shared_.reset();
  plain_.reset();
  local_.cut();
  lane_bytes_ = 0;
  poller_.wake();
}

void Port::disconnect(std::string_view violation) {
  if (violation.empty()) {
    log_info(fmt::format("port {}: {} left", name_, occupant()));
  } else {
    ++counters_.link_errors;
    warn(fmt::format("hung up on {}: {}", occupant(), violation));
  }
  unplug();
  watch_ = {};
  fd_ = {};
  client_ = Client::kNone;
  client_pid_ = 0;
  tap_name_.clear();
  accept_timer_.start(Duration{});
  tell_partner();
}

void Port::warn(std::string_view message) {
  const Time now = runtime::now();
  if (message == last_warning_ && now < repeat_warning_at_) return;
  last_warning_ = message;
  repeat_warning_at_ = now + kWarningInterval;
  log_warning(fmt::format("port {}: {}", name_, message));
}

std::string Port::occupant() const {
  if (client_ == Client::kSwitch) return "the cable to " + partner_->name_;
  if (client_ == Client::kDevice) return "a host node";
  return client_ == Client::kTap ? "the tap " + tap_name_ : fmt::format("process {}", client_pid_);
}

}  // namespace hicain::fabric
