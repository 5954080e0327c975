// The built-in manager's answers to queries, joins and leaves.
#include "subnet/rig.h"

namespace hicain::subnet {
namespace {

// Nodes 1 and 2 on one switch and 3 on another, with an LMC of 1. Node 3 is a stranger to partition 5.
class Administration : public SubnetRig {
 protected:
  Administration() {
    build(2, {.lmc = 1,
              .ipoib_mtu = Mtu::k4096,
              .partitions = {{.pkey = 5, .members = {{kNodeGuidBase + 1}, {kNodeGuidBase + 2, false}}}}});
    add_host(1, 0, 0);
    add_host(2, 0, 1);
    add_host(3, 1, 0);
    connect(0, 9, 1, 9);
    settle();
  }

  Question path(Method method, size_t to) {
    using namespace path_record;
    return Question(method, kId, kComponents)
        .with(kSgid, hosts[0].port().gid(0))
        .with(kDgid, hosts[to].port().gid(0));
  }
  static Question member(Method method, const Host& host, const Gid& group,
                         uint8_t state = member_record::kFull) {
    using namespace member_record;
    return Question(method, kId, kComponents)
        .with(kMgid, group)
        .with(kPortGid, host.port().gid(0))
        .with(kJoinState, state);
  }
  static Question founder(const Host& host, const Gid& group) {
    using namespace member_record;
    return member(Method::kSet, host, group)
        .with(kQkey, 7)
        .with(kPkey, 0xffff)
        .with(kSl, 0)
        .with(kFlowLabel, 0)
        .with(kTrafficClass, 0);
  }
  static Question all(uint16_t attribute) { return {Method::kGetTable, attribute}; }

  const Gid group = Gid::from(0xff12'0000'0000'0000, 9);
};

TEST_F(Administration, GivesAPathOnTheTermsAskedFor) {
  using namespace path_record;
  const auto best = ask(hosts[0], path(Method::kGet, 2).with(kServiceLow, 99)).part<Record>(sa::kData);
  EXPECT_EQ(best.get(kSlid), 2);
  EXPECT_EQ(best.get(kDlid), 6);
  EXPECT_EQ(best.get(kPkey), 0xffff);
  EXPECT_EQ(best.get(kServiceLow), 99);
  EXPECT_EQ(best.get<Mtu>(kMtu.value), Mtu::k4096);
  EXPECT_EQ(best.get(kRate.value), kRate100Gbps);
  const Mad smaller =
      ask(hosts[0], path(Method::kGet, 2).with(kMtu.selector, sa::kLess).with(kMtu.value, Mtu::k2048));
  EXPECT_EQ(smaller.get<Mtu>(kMtu.value.within(sa::kData)), Mtu::k1024);
  EXPECT_EQ(
      ask(hosts[0], path(Method::kGet, 2).with(kMtu.selector, sa::kGreater).with(kMtu.value, Mtu::k4096))
          .status(),
      MadStatus::kNoRecords);
  EXPECT_EQ(ask_table(hosts[0], path(Method::kGetTable, 2)).size(), 4);
  const auto two = ask_table(hosts[0], path(Method::kGetTable, 2).with(kCount, 2));
  ASSERT_EQ(two.size(), 2);
  EXPECT_EQ(std::pair(two[1].get(kSlid), two[1].get(kDlid)), (std::pair<uint64_t, uint64_t>(3, 7)));
}

TEST_F(Administration, GivesNoPathOutOfAPartitionOrAcrossAGap) {
  EXPECT_EQ(ask(hosts[0], path(Method::kGet, 1).with(path_record::kPkey, 0x8005)).status(), MadStatus::kOk);
  EXPECT_EQ(ask(hosts[0], path(Method::kGet, 2).with(path_record::kPkey, 0x8005)).status(),
            MadStatus::kNoRecords);
  switches[0].plug(9, nullptr);
  settle();
  EXPECT_EQ(ask(hosts[0], path(Method::kGet, 2)).status(), MadStatus::kNoRecords);
}

TEST_F(Administration, EachPartitionHasItsBroadcastGroup) {
  const auto groups = ask_table(hosts[0], all(member_record::kId));
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].get<Mtu>(member_record::kMtu.value), Mtu::k4096);
  EXPECT_EQ(ask_table(hosts[2], all(member_record::kId)).size(), 1);
  EXPECT_EQ(join_broadcast(hosts[1], 0x8005), MadStatus::kOk);
  EXPECT_EQ(join_broadcast(hosts[2], 0x8005), MadStatus::kInvalidRequest);
  EXPECT_EQ(deliver(hosts[0], {.dlid = Lid{0xc001}, .pkey = 0x8005}), "2");
}

TEST_F(Administration, AGroupLivesWhileItHasAFullMember) {
  using namespace member_record;
  EXPECT_EQ(ask(hosts[0], member(Method::kSet, hosts[0], group)).status(),
            MadStatus::kInsufficientComponents);
  const Lid mlid = ask(hosts[0], founder(hosts[0], group)).get<Lid>(kMlid.within(sa::kData));
  EXPECT_EQ(ask(hosts[1], member(Method::kSet, hosts[1], group).with(kQkey, 8)).status(),
            MadStatus::kInvalidRequest);
  EXPECT_EQ(ask(hosts[1], member(Method::kSet, hosts[0], group)).status(), MadStatus::kInvalidGid);
  EXPECT_EQ(ask(hosts[1], member(Method::kSet, hosts[1], group, kNonMember)).status(), MadStatus::kOk);
  EXPECT_EQ(ask(hosts[2], member(Method::kSet, hosts[2], group, kSendOnlyFull)).status(), MadStatus::kOk);
  EXPECT_EQ(deliver(hosts[2], {.dlid = mlid}), "12");
  EXPECT_EQ(deliver(hosts[0], {.dlid = mlid}), "2");

  EXPECT_EQ(ask(hosts[0], member(Method::kDelete, hosts[0], group)).method(), Method::kDeleteResponse);
  EXPECT_EQ(ask(hosts[0], member(Method::kDelete, hosts[0], group)).status(), MadStatus::kInvalidRequest);
  EXPECT_EQ(deliver(hosts[2], {.dlid = mlid}), "2");
  unplug(hosts[2]);
  settle();
  EXPECT_EQ(deliver(hosts[0], {.dlid = mlid}), "");
  EXPECT_EQ(ask(hosts[0], Question(Method::kGet, kId, kComponents).with(kMgid, group)).status(),
            MadStatus::kNoRecords);
}

TEST_F(Administration, NamesGroupsUntilItHasNoMoreLids) {
  size_t made = 0;
  while (ask(hosts[0], founder(hosts[0], Gid())).status() == MadStatus::kOk) ++made;
  EXPECT_EQ(made, kMulticastLids - 2);
  EXPECT_EQ(ask(hosts[0], founder(hosts[0], group)).status(), MadStatus::kNoResources);
}

TEST_F(Administration, TablesDescribeTheSubnet) {
  hosts[1].agent.set_description("renamed", now);
  settle();
  EXPECT_EQ(ask_table(hosts[0], all(node_record::kId)).size(), 5);
  const Mad node =
      ask(hosts[0], Question(Method::kGet, node_record::kId, node_record::kComponents).with(kRecordLid, 5));
  EXPECT_STREQ(reinterpret_cast<const char*>(node.view(node_record::kDescription.within(sa::kData)).data()),
               "renamed");
  EXPECT_EQ(ask_table(hosts[0], all(link_record::kId)).size(), 8);
  EXPECT_EQ(ask_table(hosts[0], all(port_record::kId), 64).size(), 3 + 2 * (kPorts + 1));
  EXPECT_EQ(ask_table(hosts[0], all(kServiceRecordId)).size(), 0);
  EXPECT_EQ(ask(hosts[0], Question(Method::kGet, node_record::kId)).status(), MadStatus::kTooManyRecords);
  EXPECT_EQ(ask(hosts[0], all(0x77)).status(), MadStatus::kUnsupportedAttribute);
  EXPECT_EQ(settle(), kNever);
}

TEST_F(Administration, ASegmentIsSentAgainAndThenGivenUp) {
  ask(hosts[0], all(node_record::kId));
  run_for(1min);
  EXPECT_EQ(hosts[0].inbox.size(), Transfer::kRetries);
  EXPECT_EQ(settle(), kNever);
}

}  // namespace
}  // namespace hicain::subnet
