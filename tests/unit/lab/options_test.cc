// Node names, and the directories that a node may be given.
#include "lab/options.h"

#include <gtest/gtest.h>

#include "lab/guest_directories.h"

namespace hicain::lab {
namespace {

TEST(OptionsTest, NodeNames) {
  for (const char* name : {"node2", "NODE2", "2"}) EXPECT_EQ(parse_node(name, 2), 2U);
  for (const char* name : {"", "node", "node0", "node3", "node-1", "2x", "4294967298"}) {
    EXPECT_THROW(parse_node(name, 2), std::runtime_error) << name;
  }
}

TEST(GuestDirectoriesTest, TheKernelsTreesAreNeverShared) {
  for (const char* path : {"/", "/proc/1", "/sys", "/dev", "/dev/shm"}) EXPECT_TRUE(is_never_shared(path));
  for (const char* path : {"/process", "/dev/shm/work", "/home"}) EXPECT_FALSE(is_never_shared(path));
}

}  // namespace
}  // namespace hicain::lab
