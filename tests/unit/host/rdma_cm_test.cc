// rdma_cm and the connection manager beneath it, where stock programs cannot easily go: lost and repeated
// messages, long waits, and nonsense.
#include <random>

#include "host/services_rig.h"

namespace hicain::host::services {
namespace {

using namespace wire;
using enum CmEvent;

constexpr uint16_t kPort = 7174;
constexpr uint32_t kClientQp = 0x111, kServerQp = 0x222;

std::string text_of(const uint8_t* data) {
  return reinterpret_cast<const char*>(data);
}

class RdmaCmTest : public ServicesRig {
 protected:
  void establish(const SocketAddress& to = ip_of(1, kPort)) {
    active = client.connect(to, kClientQp);
    passive = server.expect(kConnectRequest).id;
    EXPECT_EQ(server.accept(passive, kServerQp), 0);
    client.expect(kConnectResponse);
    EXPECT_EQ(client.confirm(active), 0);
    server.expect(kEstablished);
  }
  void take_down() {
    EXPECT_EQ(client.disconnect(active), 0);
    server.expect(kDisconnected);
    EXPECT_EQ(server.disconnect(passive), 0);
    client.expect(kDisconnected);
    client.expect(kTimewaitExit);
    server.expect(kTimewaitExit);
  }
  void expect_rest() {
    run_for(5min);
    EXPECT_FALSE(client.file->is_readable());
    EXPECT_FALSE(server.file->is_readable());
    EXPECT_EQ(deadline(), kNever);
  }

  Channel server{*this, node(1)};
  Channel client{*this, node(2)};
  uint32_t listener = server.listen(ip_of(1, kPort));
  uint32_t active = 0;
  uint32_t passive = 0;
};

TEST_P(RdmaCmTest, EachEndLearnsWhatItsQueuePairNeeds) {
  active = client.connect(ip_of(1, kPort), kClientQp, "hello");
  const auto request = server.expect(kConnectRequest);
  EXPECT_EQ(text_of(request.param.conn.private_data), "hello");
  EXPECT_EQ(request.param.conn.private_data_len, 56);
  EXPECT_EQ(request.param.conn.responder_resources, 2);
  EXPECT_EQ(request.param.conn.initiator_depth, 4);
  const auto addresses =
      server.ask<rdma_ucm_query_addr_resp>(RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{.id = request.id});
  EXPECT_EQ(SocketAddress::parse(&addresses.src_addr, addresses.src_size)->port(), kPort);
  EXPECT_EQ(SocketAddress::parse(&addresses.dst_addr, addresses.dst_size)->host, ip_of(2).host);

  EXPECT_EQ(server.accept(request.id, kServerQp, "welcome"), 0);
  EXPECT_EQ(text_of(client.expect(kConnectResponse).param.conn.private_data), "welcome");
  const auto client_rtr = client.qp_attributes(active, HICAIN_QPS_RTR);
  const auto server_rtr = server.qp_attributes(request.id, HICAIN_QPS_RTR);
  EXPECT_EQ(client_rtr.dest_qp_num, kServerQp);
  EXPECT_EQ(server_rtr.dest_qp_num, kClientQp);
  EXPECT_EQ(server_rtr.path_mtu, GetParam() ? 5 : 3);
  EXPECT_EQ(server_rtr.ah_attr.is_global, !GetParam());
  EXPECT_EQ(server_rtr.ah_attr.dlid, GetParam() ? 2 : 0);
  EXPECT_EQ(client.qp_attributes(active, HICAIN_QPS_RTS).sq_psn, server_rtr.rq_psn);
  EXPECT_EQ(server.qp_attributes(request.id, HICAIN_QPS_RTS).sq_psn, client_rtr.rq_psn);
  EXPECT_EQ(server.qp_attributes(request.id, HICAIN_QPS_RTS).retry_cnt, 6);
}

TEST_P(RdmaCmTest, AnyOneMessageMayBeLostOrRepeated) {
  for (const unsigned count : {0, 2}) {
    for (const cm::Id kind : {cm::kReq, cm::kRep, cm::kRtu, cm::kDreq, cm::kDrep}) {
      SCOPED_TRACE(testing::Message() << count << " copies of " << kind);
      sent.clear();
      copy_first(kind, count);
      establish();
      take_down();
      EXPECT_GE(count_sent(kind) + count, 2);
      expect_rest();
    }
  }
}

TEST_P(RdmaCmTest, ProgramsMayTakeMinutesToAnswer) {
  active = client.connect(ip_of(1, kPort), kClientQp);
  passive = server.expect(kConnectRequest).id;
  run_for(10min);
  EXPECT_EQ(server.accept(passive, kServerQp), 0);
  client.expect(kConnectResponse);
  run_for(10min);
  EXPECT_EQ(client.confirm(active), 0);
  server.expect(kEstablished);
  EXPECT_GT(count_sent(cm::kMra), 2);
}

TEST_P(RdmaCmTest, ASilentPeerIsUnreachable) {
  copies = [](const Mad& message) { return message.mad_class() == cm::kClass ? 0 : 1; };
  client.connect(ip_of(1, kPort), kClientQp);
  client.expect(kUnreachable, -ETIMEDOUT);
  EXPECT_EQ(count_sent(cm::kReq), 16);
}

TEST_P(RdmaCmTest, AnAddressThatNobodyHasDoesNotResolve) {
  EXPECT_EQ(client.resolve(client.create(), ip_of(9)), 0);
  client.expect(kAddressError, -ETIMEDOUT);
  SocketAddress elsewhere = ip_of(1);
  elsewhere.host.bytes[Gid::kIpv4Offset] = 192;
  EXPECT_EQ(client.resolve(client.create(), elsewhere), ENETUNREACH);
  expect_rest();
}

TEST_P(RdmaCmTest, RejectionsGiveTheirReasonsAndSurviveLoss) {
  client.connect(ip_of(1, kPort + 1), kClientQp);
  client.expect(kRejected, cm::rej::kInvalidService);

  copy_first(cm::kRej, 0);
  client.connect(ip_of(1, kPort), kClientQp);
  const rdma_ucm_reject rejection{
      .id = server.expect(kConnectRequest).id, .private_data_len = 2, .private_data = "no"};
  EXPECT_EQ(server.run(RDMA_USER_CM_CMD_REJECT, rejection), 0);
  EXPECT_EQ(text_of(client.expect(kRejected, cm::rej::kConsumer).param.conn.private_data), "no");
  expect_rest();
}

TEST_P(RdmaCmTest, ARequestWaitsAMomentForItsListener) {
  client.connect(ip_of(1, kPort + 1), kClientQp);
  client.destroy(client.connect(ip_of(1, kPort + 1), kClientQp + 1));
  run_for(100ms);
  server.listen(ip_of(1, kPort + 1));
  const auto request = server.expect(kConnectRequest);
  EXPECT_EQ(request.param.conn.qp_num, kClientQp);
  run_for(1s);
  EXPECT_FALSE(server.file->is_readable());
  EXPECT_EQ(server.accept(request.id, kServerQp), 0);
  client.expect(kConnectResponse);
}

TEST_P(RdmaCmTest, AClosedChannelDisconnectsEvenThroughLoss) {
  establish();
  copy_first(cm::kDreq, 0);
  client.file.reset();
  server.expect(kDisconnected);
}

TEST_P(RdmaCmTest, AClientThatGivesUpWithdrawsItsRequest) {
  active = client.connect(ip_of(1, kPort), kClientQp);
  passive = server.expect(kConnectRequest).id;
  EXPECT_EQ(client.destroy(active), 2);
  settle();
  EXPECT_EQ(server.accept(passive, kServerQp), EINVAL);
}

TEST_P(RdmaCmTest, BothEndsMayDisconnectAtOnce) {
  establish();
  EXPECT_EQ(client.disconnect(active), 0);
  EXPECT_EQ(server.disconnect(passive), 0);
  for (Channel* end : {&client, &server}) {
    end->expect(kDisconnected);
    end->expect(kTimewaitExit);
  }
  expect_rest();
}

TEST_P(RdmaCmTest, AQueuePairInTwoConnectionsEndsTheStaleOne) {
  establish();
  Channel second(*this, node(2));
  second.connect(ip_of(1, kPort), kClientQp);
  second.expect(kRejected, cm::rej::kStaleConnection);
  EXPECT_EQ(client.expect(kDisconnected).id, active);
}

TEST_P(RdmaCmTest, RequestsPastTheBacklogWaitAndUnreadOnesGoWithTheirListener) {
  const uint32_t narrow = server.listen(ip_of(1, kPort + 1), RDMA_PS_TCP, 1);
  client.connect(ip_of(1, kPort + 1), kClientQp);
  const uint32_t late = client.connect(ip_of(1, kPort + 1), kClientQp + 1);
  server.expect(kConnectRequest);
  EXPECT_FALSE(server.file->is_readable());
  run_for(10s);
  EXPECT_TRUE(server.file->is_readable());
  EXPECT_EQ(server.destroy(narrow), 1);
  EXPECT_FALSE(server.file->is_readable());
  EXPECT_EQ(client.expect(kRejected, cm::rej::kConsumer).id, late);
}

TEST_P(RdmaCmTest, AListenerMigratesWithItsWaitingRequests) {
  client.connect(ip_of(1, kPort), kClientQp);
  settle();
  Channel other(*this, node(1));
  program.files = {server.file.get()};
  other.ask<rdma_ucm_migrate_resp>(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.id = listener, .fd = 0});
  server.file.reset();
  EXPECT_EQ(other.accept(other.expect(kConnectRequest).id, kServerQp), 0);
  client.expect(kConnectResponse);
}

TEST_P(RdmaCmTest, APortHasOneOwnerInEachSpace) {
  EXPECT_EQ(server.bind(server.create(), ip_of(1, kPort)), EADDRINUSE);
  EXPECT_EQ(server.bind(server.create(), {.family = AF_INET6, .service = kPort}), EADDRNOTAVAIL);
  EXPECT_EQ(server.bind(server.create(), ip_of(2, kPort)), ENODEV);
  EXPECT_EQ(server.bind(server.create(RDMA_PS_UDP), ip_of(1, kPort)), 0);
  server.destroy(listener);
  EXPECT_EQ(server.bind(server.create(), ip_of(1, kPort)), 0);
}

TEST_P(RdmaCmTest, ADatagramServiceIsAskedOnceThoughItsAnswerIsLost) {
  server.listen(ip_of(1, kPort), RDMA_PS_UDP);
  copy_first(cm::kSidrRep, 0);
  client.connect(ip_of(1, kPort), kClientQp, "where", RDMA_PS_UDP);
  const auto request = server.expect(kConnectRequest);
  EXPECT_EQ(text_of(request.param.ud.private_data), "where");
  EXPECT_EQ(server.accept(request.id, kServerQp), 0);
  const auto answer = client.expect(kEstablished);
  EXPECT_EQ(answer.param.ud.qp_num, kServerQp);
  EXPECT_EQ(answer.param.ud.qkey, 0x01234567);
  expect_rest();
}

TEST_P(RdmaCmTest, Ipv6ResolvesOnEthernetAndGidsOnInfiniBand) {
  const SocketAddress address = GetParam()
                                    ? SocketAddress{.family = AF_IB,
                                                    .host = node(1).port.local.settings().gid(0),
                                                    .service = uint64_t{RDMA_PS_TCP} << 16 | (kPort + 1),
                                                    .pkey = kDefaultPkey}
                                    : ip_of(1, kPort + 1, AF_INET6);
  server.listen(address);
  establish(address);
  take_down();
}

TEST_P(RdmaCmTest, AnAddressOnAVlanIsReachedOnlyFromThatVlan) {
  if (GetParam()) GTEST_SKIP() << "InfiniBand has no VLANs";
  constexpr uint8_t kGidIndex = 2;
  const auto address = [](unsigned number) {
    SocketAddress tagged = ip_of(number, kPort);
    tagged.host.bytes[Gid::kIpv4Offset + 2] = 100;
    return tagged;
  };
  for (const unsigned number : {1, 2, 3}) {
    const uint16_t vlan = number == 3 ? 200 : 100;
    hicain_cmd_gid entry{.mac = {2, 0, 0, 0, 0, static_cast<uint8_t>(number)}, .vlan_id = vlan};
    std::ranges::copy(address(number).host.bytes, std::begin(entry.gid));
    LocalPort& local = node(number).port.local;
    local.port.set_gid(kGidIndex, entry);
    local.addresses.push_back({address(number).host, 24, 0, vlan, std::to_array(entry.mac), kGidIndex});
  }
  server.listen(address(1));
  establish(address(1));
  EXPECT_EQ(server.qp_attributes(passive, HICAIN_QPS_RTR).ah_attr.grh.sgid_index, kGidIndex);
  EXPECT_EQ(client.qp_attributes(active, HICAIN_QPS_RTR).ah_attr.grh.sgid_index, kGidIndex);
  EXPECT_EQ(client.resolve(client.create(), address(3)), 0);
  client.expect(kAddressError, -ETIMEDOUT);
}

TEST_P(RdmaCmTest, AGroupIsLostWhenAnotherManagerTakesOver) {
  const uint32_t id = client.create(RDMA_PS_UDP);
  EXPECT_EQ(client.bind(id, ip_of(2)), 0);
  SocketAddress group = ip_of(7);
  group.host.bytes[Gid::kIpv4Offset] = 239;
  rdma_ucm_join_mcast request{.uid = 1, .id = id};
  request.addr_size = group.emit(&request.addr);
  client.ask<rdma_ucm_create_id_resp>(RDMA_USER_CM_CMD_JOIN_MCAST, request);
  const auto joined = client.expect(kMulticastJoin).param.ud.ah_attr;
  EXPECT_EQ(Gid::from(std::data(joined.grh.dgid)),
            GetParam() ? Gid::from(0xff12'4001'ffff'0000, 0x0f00'0007) : group.host);
  if (!GetParam()) return;

  manager.disable();
  manager.enable();
  client.expect(kMulticastError, -ENETRESET);
  // ARP needs the broadcast group, which the ports have joined again.
  establish();
}

TEST_P(RdmaCmTest, QuestionsAndMembershipsEndWithTheirProgram) {
  SocketAddress group = ip_of(7);
  group.host.bytes[Gid::kIpv4Offset] = 239;
  rdma_ucm_join_mcast join{.uid = 1, .id = client.create(RDMA_PS_UDP)};
  join.addr_size = group.emit(&join.addr);
  EXPECT_EQ(client.bind(join.id, ip_of(2)), 0);
  rdma_ucm_resolve_addr search{.id = client.create(), .timeout_ms = UINT32_MAX};
  search.dst_size = ip_of(9).emit(&search.dst_addr);
  EXPECT_EQ(client.run(RDMA_USER_CM_CMD_RESOLVE_ADDR, search), 0);

  // The join is lost, and so is the first attempt to leave.
  sent.clear();
  copies = [&](const Mad& /*message*/) { return sent.size() <= 2 ? 0 : 1; };
  client.ask<rdma_ucm_create_id_resp>(RDMA_USER_CM_CMD_JOIN_MCAST, join);
  client.file.reset();
  run_for(1min);
  EXPECT_EQ(deadline(), kNever);
  std::vector<Method> methods;
  std::ranges::transform(sent, std::back_inserter(methods), &Mad::method);
  EXPECT_EQ(methods, (GetParam() ? std::vector{Method::kSet, Method::kDelete, Method::kDelete}
                                 : std::vector<Method>()));
}

TEST_P(RdmaCmTest, NonsenseFromProgramsAndPeersHarmsNobodyElse) {
  std::mt19937 random(1);
  const auto noise = [&](std::span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = random() % 4 == 0 ? random() % (random() % 2 == 0 ? 8 : 256) : 0;
  };
  establish();
  const std::vector<Mad> real = sent;
  Channel rogue(*this, node(3));
  MadAgent agent(node(3).port.mad, {}, false, nullptr);
  Peer victim{.address = {.dlid = 1, .port = 1}, .qpn = Qpn::kGsi};
  if (!GetParam()) {
    victim.address = {.dmac = {2, 0, 0, 0, 0, 1}, .port = 1, .flags = HICAIN_ADDRESS_GRH, .hop_limit = 1};
    std::ranges::copy(ip_of(1).host.bytes, std::begin(victim.address.dgid));
  }
  for (unsigned round = 0; round < 1000; ++round) {
    // Commands with a pointer have it in their first two words.
    std::array<uint32_t, 80> command{};
    noise(nic::bytes_of(command).subspan(16));
    const uint32_t id = rogue.create(round % 2 == 0 ? RDMA_PS_IB : RDMA_PS_UDP);
    for (unsigned turn = 0; turn < 8; ++turn) {
      const uint32_t kind = random() % 26;
      if (kind != RDMA_USER_CM_CMD_SET_OPTION) command[4 + random() % 76] = id;
      rogue.run(kind, command, random() % 400);
    }
    Mad message = real[random() % real.size()];
    if (message.mad_class() != cm::kClass) continue;
    message.set(cm::kLocalId, random());
    message.set(cm::kRemoteId, random());
    message.set(cm::req::kOffer.guid, random());
    message.set(mad::kAttribute, cm::kReq + random() % 11);
    noise(std::span(message.bytes).subspan(32 + random() % 216, 8));
    agent.send({victim, to_bytes(message)}, {}, nullptr);
    settle();
  }
  EXPECT_EQ(server.destroy(listener), 1);
  take_down();
}

INSTANTIATE_TEST_SUITE_P(Links, RdmaCmTest, ::testing::Bool(),
                         [](const auto& link) { return link.param ? "InfiniBand" : "Roce"; });

}  // namespace
}  // namespace hicain::host::services
