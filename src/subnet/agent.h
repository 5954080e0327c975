// The management agent of an adapter or a switch: it owns the ports' settings and answers MADs about them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"
#include "subnet/performance.h"
#include "subnet/switch_tables.h"
#include "subnet/traps.h"

namespace hicain::subnet {

struct NodeIdentity {
  wire::NodeType type = wire::NodeType::kAdapter;
  uint64_t guid = 0;  // Port 1 of an adapter has it too. Each further port adds kPortGuidStep.
  PortNumber ports = 1;
  std::string description;
};

// The first port of node K has this plus K.
inline constexpr uint64_t kNodeGuidBase = 0x0248'4341'4900'0000;
inline constexpr uint64_t kPortGuidStep = 1 << 16;

enum class Verdict : uint8_t {
  kAnswered,  // The request has been turned into its response.
  kConsumed,  // There is nothing to send.
  kNotMine,   // It is unchanged, and goes to QP0 or QP1.
};

// Where a request comes from.
enum class Origin : uint8_t {
  kCable,
  kHost,
  kTrusted,  // Needs no M_Key: the host's own driver, or the built-in manager.
};

class Agent {
 public:
  struct Trap {
    PortNumber port = 0;
    Datagram datagram;
  };

  explicit Agent(const NodeIdentity& identity);

  [[nodiscard]] const NodeIdentity& identity() const { return identity_; }
  [[nodiscard]] bool is_switch() const { return identity_.type == wire::NodeType::kSwitch; }
  [[nodiscard]] const Port& port(PortNumber number) const { return ports_[number]; }
  Counters& counters(PortNumber number) { return ports_[number].counters; }
  [[nodiscard]] const SwitchTables& tables() const { return tables_; }
  SwitchTables& tables() { return tables_; }

  // For an adapter: a datagram from the cable, whose DLID is the port's or permissive. An answer comes
  // addressed, with its directed route and its VL, to go out by the same port.
  Verdict receive(PortNumber number, Datagram& datagram, Time now);
  // A MAD that has reached the agent by way of that port. Its directed route is left alone.
  Verdict process(PortNumber number, wire::Mad& message, Origin origin, Time now, wire::Lid slid = {});

  // A link that comes up starts in Init. The port keeps its LID and its tables while it is down.
  void set_link(PortNumber number, bool up, Time now);
  void set_disabled(PortNumber number, bool disabled, Time now);
  // Forgets all that a manager has set, for a port that changes its link layer.
  void reset(PortNumber number, Time now);
  // These two tell the manager.
  void change_capabilities(PortNumber number, uint32_t set, uint32_t clear, Time now);
  void set_description(std::string_view description, Time now);
  // These count a violation in PortInfo, and tell the manager.
  void report_bad_pkey(PortNumber number, const wire::Packet& packet, Time now);
  void report_bad_qkey(PortNumber number, const wire::Packet& packet, Time now);

  // The Change bits since the last call.
  unsigned take_changes(PortNumber number) { return std::exchange(extras_[number].changes, 0); }
  // A trap to send now. It comes again until the manager represses it, so one that finds no room may be lost.
  std::optional<Trap> take_trap(Time now);
  // When take_trap() next has something.
  [[nodiscard]] Time deadline() const;

 private:
  // What the data path never reads.
  struct Extras {
    unsigned changes = 0;
    wire::Attribute info;  // The fields of PortInfo that Port does not hold.
    Time lease_end = kNever;
    std::array<wire::Attribute, 2> arbitration;
    Traps traps;
  };

  // A Get or a Set on its way through. `data` becomes the answer.
  struct Request {
    PortNumber arrival = 0;
    bool is_set = false;
    uint32_t modifier = 0;
    wire::Attribute data;
    Origin origin = Origin::kCable;
    bool hides_mkey = false;
    Time now;
  };

  [[nodiscard]] PortNumber end_port(PortNumber number) const { return is_switch() ? 0 : number; }
  [[nodiscard]] bool is_end_port(PortNumber number) const { return end_port(number) == number; }
  [[nodiscard]] bool can_trap(PortNumber number) const;
  void initialize(PortNumber number);
  void restart_link(PortNumber number, Time now);
  void enter(PortNumber number, wire::PortState state, Time now);
  void raise(PortNumber number, wire::notice::Trap trap, wire::Attribute details, Time now);
  void raise_local_change(PortNumber number, bool of_description, Time now);
  bool check_mkey(const wire::Mad& message, wire::Lid slid, Request& request);
  wire::MadStatus answer(uint16_t attribute, Request& request);

  wire::MadStatus answer_node_info(Request& request) const;
  wire::MadStatus answer_guids(Request& request);
  wire::MadStatus answer_pkeys(Request& request);
  wire::MadStatus answer_sl_to_vl(Request& request);
  wire::MadStatus answer_arbitration(Request& request);
  wire::MadStatus answer_switch_info(Request& request);
  wire::MadStatus answer_linear_table(Request& request);
  wire::MadStatus answer_multicast_table(Request& request);

  wire::MadStatus answer_port_info(Request& request);
  [[nodiscard]] wire::Attribute port_info(PortNumber number) const;
  [[nodiscard]] bool is_valid_port_info(PortNumber number, const wire::Attribute& info) const;
  void set_end_port_info(PortNumber number, const Request& request);
  void set_link_info(PortNumber number, const Request& request);

  NodeIdentity identity_;
  std::vector<Port> ports_;  // By number. An adapter leaves the first unused.
  std::vector<Extras> extras_;
  SwitchTables tables_;
  bool port_state_changed_ = false;
  uint8_t life_time_ = 0;
  PerformanceAgent performance_;
};

}  // namespace hicain::subnet
