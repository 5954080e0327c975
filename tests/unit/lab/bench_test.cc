// Reading the programs' results, and the report made from them.
#include "lab/bench.h"

#include <gtest/gtest.h>

#include "lab/bench_programs.h"

namespace hicain::lab {
namespace {

BenchRow row(const std::string& name) {
  return select_rows({name}, false).at(0);
}

TEST(BenchTest, LatencyIsReadInCyclesWhateverTheDeviation) {
  const Sample sample = row("send_lat")
                            .parse({.client = " #bytes #iterations t_min[usec] 99% percentile\n"
                                              " 2 1000 10.00 9000.00 200.00 \t400.00 \t-nan \t"
                                              "800.00 \t9000.00\n",
                                    .cycles_per_microsecond = 100});
  EXPECT_EQ(sample.value, 2);
  EXPECT_EQ(sample.mean, 4);
  EXPECT_EQ(sample.p99, 8);
}

TEST(BenchTest, UnreliableBandwidthIsWhatArrived) {
  const RunOutput output{.server = "#bytes\n 1000 250000 0.00 1.00 0.1\n",
                         .client = "#bytes\n 1000 500000 0.00 2.00 0.2\n",
                         .seconds = 2};
  EXPECT_DOUBLE_EQ(row("ud_send_bw").parse(output).value, 1);
  EXPECT_DOUBLE_EQ(row("send_bw").parse(output).value, 2);
}

TEST(BenchTest, TcpIsCountedInTheUnitsOfItsRow) {
  const RunOutput stream{.client = "tcp_bw:\n    bw  =  640000000 bytes/sec\nquit:\n", .seconds = 1};
  EXPECT_DOUBLE_EQ(loopback_row(row("write_bw"), 65536).parse(stream).value, 5.12);
  EXPECT_DOUBLE_EQ(loopback_row(row("message_rate"), 64).parse(stream).value, 1e7);
  const RunOutput one_way{.client = "tcp_lat:\n    latency  =  6500 ns\nquit:\n", .seconds = 1};
  EXPECT_DOUBLE_EQ(loopback_row(row("send_lat"), 2).parse(one_way).value, 6.5);
  EXPECT_DOUBLE_EQ(loopback_row(row("read_lat"), 2).parse(one_way).value, 13);
}

TEST(BenchTest, NoResultAndNoMessagesAreErrors) {
  for (const char* text : {"", "#bytes\n", "#bytes\n 65536 0 0.00 0.00 0.000000\n"}) {
    EXPECT_THROW(row("write_bw").parse({.client = text, .seconds = 1}), std::runtime_error) << text;
  }
}

TEST(BenchTest, TheTableHasMediansAndRatiosAboveOneWhenWeAreBetter) {
  const std::string table = bench_text({
      {row("write_bw"), {{{.value = 90}, {.value = 10}, {.value = 20}}}, {{{.value = 2}}}},
      {row("pingpong"), {{{.value = 5}}}, {{{.value = 200}}}},
      {row("read_bw"), {{{.value = 5}}}, {.error = "refused"}},
  });
  EXPECT_EQ(table,
            "NAME               UNIT       HICAIN  SOFT-ROCE    RATIO\n"
            "write_bw           Gb/s         20.0       2.00    10.0x\n"
            "pingpong           µs           5.00        200    40.0x\n"
            "read_bw            Gb/s         5.00     failed        -\n");
}

}  // namespace
}  // namespace hicain::lab
