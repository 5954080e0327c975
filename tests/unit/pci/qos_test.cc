// The commands for quality of service: what follows the switch, what is the host's, and what is refused.
#include <gtest/gtest.h>

#include <cstring>

#include "support/script.h"

namespace hicain::test {
namespace {

struct QosCommands : Script, testing::Test {
  hicain_cmd_qos query() { return node.must(HICAIN_CMD_QUERY_QOS, 1).qos; }
  hicain_status set(const hicain_cmd_qos& qos) { return node.run(HICAIN_CMD_SET_QOS, 1, {.qos = qos}); }

  LinkTerms terms;
};

TEST_F(QosCommands, TheRateRegisterFollowsTheSwitch) {
  for (const auto& [rate, mbps] : {std::pair(25 * kGbps, 25'000), {kMbps, 1}, {0, 100'000}}) {
    terms.line.rate = rate;
    node.device.set_terms(1, terms);
    EXPECT_EQ(node.device.read_register(HICAIN_REG_MBPS), mbps);
  }
}

TEST_F(QosCommands, OnlyWhatTheHostMarksStopsFollowingTheSwitchUntilAReset) {
  hicain_cmd_qos qos = query();
  qos.pfc = 0x08;
  qos.dcqcn[HICAIN_DCQCN_cnp_dscp] = 40;
  qos.max_rates[2] = kGbps;
  qos.own_parts = HICAIN_QOS_PFC;
  qos.own_dcqcn = 1U << HICAIN_DCQCN_cnp_dscp;
  ASSERT_EQ(set(qos), HICAIN_OK);

  terms.qos.pfc = 0x10;
  terms.qos.classifier.priority_of_dscp[26] = 5;
  terms.dcqcn[HICAIN_DCQCN_rpg_ai_rate] = 7;
  node.device.set_terms(1, terms);
  qos.priority_of_dscp[26] = 5;
  qos.dcqcn[HICAIN_DCQCN_rpg_ai_rate] = 7;
  const hicain_cmd_qos mixed = query();
  EXPECT_EQ(std::memcmp(&mixed, &qos, sizeof qos), 0);

  node.restart();
  qos = query();
  EXPECT_TRUE(qos.own_parts == 0 && qos.own_dcqcn == 0 && qos.max_rates[2] == 0);
  EXPECT_TRUE(qos.pfc == 0x10 && qos.dcqcn[HICAIN_DCQCN_cnp_dscp] == 48);
}

TEST_F(QosCommands, AValueOutOfRangeChangesNothing) {
  using Spoil = void (*)(hicain_cmd_qos&);
  for (const Spoil spoil :
       std::initializer_list<Spoil>{[](auto& qos) { qos.priority_of_dscp[63] = HICAIN_PRIORITIES; },
                                    [](auto& qos) { qos.class_of[7] = HICAIN_PRIORITIES; },
                                    [](auto& qos) { qos.weights[0] = HICAIN_MAX_WEIGHT + 1; },
                                    [](auto& qos) { qos.buffer_of[7] = HICAIN_PRIORITIES; },
                                    [](auto& qos) { qos.buffer_sizes[7] = HICAIN_MAX_RECEIVE_BUFFER + 1; },
                                    [](auto& qos) { qos.max_rates[7] = HICAIN_LOWEST_MAX_RATE - 1; },
                                    [](auto& qos) { qos.dcqcn[HICAIN_DCQCN_rpg_time_reset] = 0; },
                                    [](auto& qos) { qos.dcqcn[HICAIN_DCQCN_cnp_dscp] = HICAIN_DSCPS; }}) {
    hicain_cmd_qos qos = query();
    qos.own_parts = HICAIN_QOS_ALL_PARTS;
    qos.own_dcqcn = UINT32_MAX;
    spoil(qos);
    EXPECT_EQ(set(qos), HICAIN_INVALID);
    EXPECT_EQ(query().own_parts, 0);
  }
  EXPECT_EQ(node.run(HICAIN_CMD_QUERY_QOS, 2), HICAIN_INVALID);
}

}  // namespace
}  // namespace hicain::test
