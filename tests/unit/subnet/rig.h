// A subnet under a virtual clock: real switches, the built-in manager, and hosts that are little more than
// agents.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <memory>

#include "subnet/manager.h"
#include "support/cable_frames.h"
#include "switch/switch.h"

namespace hicain::subnet {

using namespace wire;
using namespace std::chrono_literals;
using frames::Bytes;
using switching::PortId;

struct Host {
  explicit Host(uint64_t guid) : agent({.guid = guid, .description = "host"}) {}

  [[nodiscard]] const Port& port() const { return agent.port(1); }
  [[nodiscard]] Lid lid() const { return port().lid; }

  Agent agent;
  Cable* cable = nullptr;
  SwitchPort at;
  bool answers = true;
  bool takes_data = true;
  std::vector<Datagram> inbox;  // What the agent did not want.
  frames::Frames data;
};

struct Data {
  Lid dlid{};
  uint8_t sl = 0;
  uint8_t vl = 0;
  uint16_t pkey = kDefaultPkey;
  size_t size = 32;
  uint32_t psn = 0;
};

Bytes make_packet(const Data& data);
Packet parsed(const Bytes& frame);
// An SMP as it leaves a host, by the host's port and then by these.
Mad directed(Method method, uint16_t attribute, uint32_t modifier, const std::vector<PortNumber>& path);

// An SA request, built one component at a time.
class Question {
 public:
  Question(Method method, uint16_t attribute, std::span<const Field> components = {})
      : mad(Mad::request(MadClass::kAdministration, method, attribute)), components_(components) {}

  template <typename T>
  Question& with(Field field, T value) {
    name(field);
    if constexpr (std::is_same_v<T, Gid>) {
      mad.fill(field.within(sa::kData), value.bytes);
    } else {
      mad.set(field.within(sa::kData), value);
    }
    return *this;
  }

  Mad mad;

 private:
  void name(Field field);

  std::span<const Field> components_;
};

class SubnetRig : public ::testing::Test {
 protected:
  static constexpr PortId kPorts = 20;
  using Drops = std::map<std::string, uint64_t>;

  void build(size_t switch_count, const ManagerSettings& settings = {});
  // Node K, or a host with any other GUID.
  Host& add_host(uint64_t node, size_t index, PortId port);
  void connect(size_t one, PortId one_port, size_t other, PortId other_port);
  void unplug(Host& host);

  // Polls until nothing moves, and returns the first deadline.
  Time settle();
  void run_for(Duration duration);

  // These return what came back, or fail the test.
  Mad exchange(Host& host, Datagram request);
  Mad ask(Host& host, const Question& question);
  std::vector<Record> ask_table(Host& host, const Question& question, uint32_t window = 2);
  Mad smp_by_lid(Host& host, Lid lid, Method method, uint16_t attribute, uint32_t modifier = 0,
                 const Attribute& value = {});
  void send(Host& host, const Datagram& datagram);
  static Datagram to_gsi(const Host& host, Lid lid, const Mad& message);
  // Changes one field of a switch port's PortInfo.
  MadStatus set_port_info(Host& host, Lid lid, PortNumber port, Field field, uint64_t value);
  MadStatus join_broadcast(Host& host, uint16_t pkey = kDefaultPkey, uint8_t state = member_record::kFull);

  // Sends a packet, and returns the digits of the nodes that got it.
  std::string deliver(Host& from, const Bytes& frame, Crc crc = Crc::kDeferred);
  std::string deliver(Host& from, const Data& data) { return deliver(from, make_packet(data)); }
  // Takes every drop counter that is not zero, keyed like "no_route@0:3".
  Drops drops();

  Time now{1h};
  std::deque<Host> hosts;
  std::vector<std::pair<std::unique_ptr<Cable>, std::unique_ptr<Cable>>> cables;
  std::deque<switching::Switch> switches;
  std::optional<Manager> manager;

 private:
  bool serve(Host& host);

  uint64_t transactions_ = 0;
};

}  // namespace hicain::subnet
