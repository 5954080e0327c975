// Runs `hicain exec` as a child that writes to a file in memory.
#include "lab/node_job.h"

#include <sys/mman.h>

#include <csignal>

#include "lab/addresses.h"
#include "lab/files.h"
#include "lab/installation.h"
#include "lab/poller.h"
#include "lab/remote_command.h"

namespace hicain::lab {
namespace {

using namespace std::chrono_literals;

Process spawn_with_output(const Arguments& command, const runtime::Fd& output) {
  const runtime::Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  return spawn(command, {.directory = "/",
                         .descriptors = {nothing.get(), output.get(), output.get()},
                         .signal_when_orphaned = SIGKILL});
}

}  // namespace

Arguments exec_command(const LabDir& dir, unsigned node, const Arguments& arguments) {
  Arguments command = {program_path("hicain"), "exec",          "--run-dir",
                       dir.run_dir().path(),   node_name(node), "--"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

NodeJob::NodeJob(const LabDir& dir, unsigned node, const Arguments& arguments)
    : arguments_(arguments),
      output_(memfd_create("output", MFD_CLOEXEC)),
      process_(spawn_with_output(exec_command(dir, node, arguments), output_)) {}

NodeJob::~NodeJob() {
  if (status_) return;
  process_.signal(SIGKILL);
  process_.reap();
}

bool NodeJob::ends_before(const NodeJob& other, std::chrono::seconds timeout) const {
  Poller poller;
  for (const NodeJob* job : {this, &other}) poller.watch(job->process_.fd(), POLLIN, [] {});
  poller.wait(timeout);
  return process_.ends_within(0ms);
}

std::string NodeJob::finish(std::chrono::seconds timeout) {
  if (!status_ && process_.ends_within(timeout)) status_ = process_.reap();
  std::string output = printable(read_text(fmt::format("/proc/self/fd/{}", output_.get())));
  if (status_ == 0) return output;
  const std::string how = status_ ? fmt::format("ended with status {}", *status_) : "did not end in time";
  throw std::runtime_error(fmt::format("`{}` {}:\n{}", fmt::join(arguments_, " "), how, output));
}

}  // namespace hicain::lab
