// The `hicain` program, also installed as `hicain-cli`.
#include "cli/commands.h"

namespace {

void define([[maybe_unused]] hicain::cli::Command program) {}

}  // namespace

int main(int argc, char** argv) {
  return hicain::cli::run_program(argc, argv, "HiCAIN: a virtual RDMA fabric.", define);
}
