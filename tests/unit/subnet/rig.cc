#include "subnet/rig.h"

#include "base/queue_cable.h"

namespace hicain::subnet {

Bytes make_packet(const Data& data) {
  constexpr uint8_t kRcSendOnly = 4;
  const Envelope envelope(IbRoute{.dlid = data.dlid, .slid = Lid{77}, .sl = data.sl, .vl = data.vl});
  Transport header{.opcode = kRcSendOnly, .pkey = data.pkey, .dest_qp = Qpn{17}, .psn = Psn(data.psn)};
  Bytes frame(envelope.frame_size(header, data.size));
  std::ranges::fill(envelope.emit(header, data.size, frame), 0x5a);
  return frame;
}

Packet parsed(const Bytes& frame) {
  Packet packet;
  EXPECT_TRUE(parse_infiniband(frame, packet));
  return packet;
}

Mad directed(Method method, uint16_t attribute, uint32_t modifier, const std::vector<PortNumber>& path) {
  Mad message = Mad::request(MadClass::kDirectedRoute, method, attribute, modifier);
  message.set(smp::kHopPointer, 1);
  message.set(smp::kHopCount, path.size() + 1);
  message.set(smp::kDrSlid, Lid::kPermissive);
  message.set(smp::kDrDlid, Lid::kPermissive);
  message.set(smp::kInitialPath[1], 1);
  for (size_t hop = 0; hop < path.size(); ++hop) message.set(smp::kInitialPath[hop + 2], path[hop]);
  return message;
}

void Question::name(Field field) {
  const auto found = std::ranges::find(components_, field);
  ASSERT_NE(found, components_.end());
  mad.set(sa::kComponents, mad.get(sa::kComponents) | uint64_t{1} << (found - components_.begin()));
}

void SubnetRig::build(size_t switch_count, const ManagerSettings& settings) {
  manager.emplace(settings);
  for (size_t index = 0; index < switch_count; ++index) {
    auto& added =
        switches.emplace_back(kPorts, switching::Identity{.guid = switching::Switch::guid_of(index)});
    for (PortId port = 0; port < kPorts; ++port) added.set_mode(port, switching::Mode::kInfiniBand);
    manager->add_switch(added.control_port());
  }
}

Host& SubnetRig::add_host(uint64_t node, size_t index, PortId port) {
  Host& host = hosts.emplace_back(node >> 32 != 0 ? node : kNodeGuidBase + node);
  const auto& [near, far] = cables.emplace_back(make_queue_cable(64 << 10));
  host.cable = far.get();
  host.at = {index, static_cast<PortNumber>(port + 1)};
  host.agent.set_link(1, true, now);
  switches[index].plug(port, near.get());
  return host;
}

void SubnetRig::connect(size_t one, PortId one_port, size_t other, PortId other_port) {
  const auto& [near, far] = cables.emplace_back(make_queue_cable(64 << 10));
  switches[one].plug(one_port, near.get());
  switches[other].plug(other_port, far.get());
}

void SubnetRig::unplug(Host& host) {
  host.agent.set_link(1, false, now);
  switches[host.at.index].plug(host.at.port - 1, nullptr);
}

bool SubnetRig::serve(Host& host) {
  bool worked = false;
  for (Lane lane = 0; lane < kLanes; ++lane) {
    if (lane == kManagementLane ? !host.answers : !host.takes_data) continue;
    for (Bytes& frame : frames::receive(*host.cable, lane)) {
      worked = true;
      const Packet packet = parsed(frame);
      EXPECT_EQ(lane_of(packet.lrh->vl), lane);
      auto datagram = Datagram::from(packet);
      if (!datagram) {
        host.data.push_back(std::move(frame));
        continue;
      }
      const Verdict verdict = host.agent.receive(1, *datagram, now);
      if (verdict == Verdict::kAnswered) datagram->send(*host.cable);
      if (verdict == Verdict::kNotMine) host.inbox.push_back(*datagram);
    }
  }
  while (const auto trap = host.agent.take_trap(now)) {
    trap->datagram.send(*host.cable);
    worked = true;
  }
  host.cable->flush();
  return worked;
}

Time SubnetRig::settle() {
  for (;;) {
    bool worked = false;
    Time deadline = kNever;
    const auto note = [&](const auto& outcome) {
      worked |= outcome.worked;
      deadline = std::min(deadline, outcome.deadline);
    };
    for (Host& host : hosts) note(Manager::Outcome{serve(host), host.agent.deadline()});
    for (auto& each : switches) note(each.poll(now));
    note(manager->poll(now));
    if (!worked && deadline > now) return deadline;
  }
}

void SubnetRig::run_for(Duration duration) {
  const Time end = now + duration;
  while (now < end) now = std::min(end, settle());
  settle();
}

void SubnetRig::send(Host& host, const Datagram& datagram) {
  EXPECT_NE(datagram.send(*host.cable), 0);
  settle();
}

Mad SubnetRig::exchange(Host& host, Datagram request) {
  request.mad.set(mad::kTransaction, ++transactions_);
  host.inbox.clear();
  send(host, request);
  std::erase_if(host.inbox, [](const Datagram& each) { return each.mad.method() == Method::kTrap; });
  if (host.inbox.size() != 1) {
    ADD_FAILURE() << host.inbox.size() << " answers";
    return {};
  }
  const Mad answer = std::exchange(host.inbox, {}).front().mad;
  EXPECT_EQ(answer.get(mad::kTransaction), transactions_);
  EXPECT_TRUE(answer.is_response());
  return answer;
}

Datagram SubnetRig::to_gsi(const Host& host, Lid lid, const Mad& message) {
  return {.mad = message,
          .route = {.dlid = lid, .slid = host.lid()},
          .pkey = host.port().pkeys[0],
          .src_qp = Qpn::kGsi,
          .dest_qp = Qpn::kGsi};
}

Mad SubnetRig::ask(Host& host, const Question& question) {
  return exchange(host, to_gsi(host, kManagerLid, question.mad));
}

// Receives as Linux does: the length comes from the count of segments and from the last one's own.
std::vector<Record> SubnetRig::ask_table(Host& host, const Question& question, uint32_t window) {
  const Mad first = ask(host, question);
  EXPECT_EQ(first.status(), MadStatus::kOk);
  EXPECT_TRUE(first.get<bool>(rmpp::kIsActive) && first.get<bool>(rmpp::kIsFirst));
  Bytes table;
  uint32_t segments = 0;
  for (std::vector<Datagram> batch{{.mad = first}}; !batch.empty(); batch = std::exchange(host.inbox, {})) {
    EXPECT_LE(batch.size(), window);
    for (const Datagram& segment : batch) {
      EXPECT_EQ(segment.mad.get(rmpp::kSegment), ++segments);
      auto part = segment.mad.view(sa::kData);
      if (segment.mad.get<bool>(rmpp::kIsLast))
        part = part.first(segment.mad.get(rmpp::kPayloadLength) - sa::kHeaderSize);
      table.insert(table.end(), part.begin(), part.end());
    }
    Mad ack = batch.back().mad;
    ack.set(mad::kIsResponse, false);
    ack.set(rmpp::kType, rmpp::kAck);
    ack.set(rmpp::kWindowLast, segments + window);
    send(host, to_gsi(host, kManagerLid, ack));
  }
  EXPECT_EQ(first.get(rmpp::kPayloadLength), table.size() + segments * sa::kHeaderSize);

  std::vector<Record> records;
  const size_t size = first.get(sa::kRecordWords) * 8;
  for (size_t at = 0; at < table.size(); at += size)
    std::copy_n(&table[at], size, records.emplace_back().bytes.begin());
  return records;
}

Mad SubnetRig::smp_by_lid(Host& host, Lid lid, Method method, uint16_t attribute, uint32_t modifier,
                          const Attribute& value) {
  Mad request = Mad::request(MadClass::kSubnet, method, attribute, modifier);
  request.fill(mad::kData, value.bytes);
  return exchange(host, Datagram::smp(request, host.lid(), lid));
}

MadStatus SubnetRig::set_port_info(Host& host, Lid lid, PortNumber port, Field field, uint64_t value) {
  Attribute info = smp_by_lid(host, lid, Method::kGet, port_info::kId, port).data();
  info.set(port_info::kState, 0);
  info.set(port_info::kPhysicalState, 0);
  info.set(field, value);
  return smp_by_lid(host, lid, Method::kSet, port_info::kId, port, info).status();
}

MadStatus SubnetRig::join_broadcast(Host& host, uint16_t pkey, uint8_t state) {
  using namespace member_record;
  return ask(host, Question(Method::kSet, kId, kComponents)
                       .with(kMgid, Gid::from(0xff12'401b'0000'0000 | uint64_t{pkey} << 16, 0xffff'ffff))
                       .with(kPortGid, host.port().gid(0))
                       .with(kPkey, pkey)
                       .with(kJoinState, state))
      .status();
}

std::string SubnetRig::deliver(Host& from, const Bytes& frame, Crc crc) {
  for (Host& host : hosts) host.data.clear();
  EXPECT_TRUE(frames::send(*from.cable, frame, 0, crc));
  settle();
  std::string nodes;
  for (const Host& host : hosts)
    nodes.append(host.data.size(), static_cast<char>('0' + (host.port().guids[0] & 15)));
  return nodes;
}

SubnetRig::Drops SubnetRig::drops() {
  Drops all;
  for (size_t index = 0; index < switches.size(); ++index) {
    for (PortId port = 0; port < kPorts; ++port) {
      for (size_t reason = 0; reason < switching::kDropNames.size(); ++reason) {
        const uint64_t count = std::exchange(switches[index].counters(port).drops[reason], 0);
        if (count == 0) continue;
        all[std::string(switching::kDropNames[reason]) + "@" + std::to_string(index) + ":" +
            std::to_string(port)] = count;
      }
    }
  }
  return all;
}

}  // namespace hicain::subnet
