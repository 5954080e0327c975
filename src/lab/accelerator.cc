// /dev/kvm can open and then never run a guest, notably inside other VMs, so only a boot proves it.
#include "lab/accelerator.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
#include <x86intrin.h>
#endif

#include <csignal>
#include <iostream>
#include <thread>

#include "lab/files.h"

namespace hicain::lab {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kProbePatience = 10s;

bool kvm_is_offered() {
  const std::string cpus = read_text("/proc/cpuinfo");
  return access("/dev/kvm", R_OK | W_OK) == 0 &&
         (cpus.find(" vmx") != std::string::npos || cpus.find(" svm") != std::string::npos);
}

// With no root file system the kernel starts, panics and ends QEMU.
bool kernel_boots_under_kvm(const GuestImage& image) {
  std::cerr << "Checking whether KVM works ...\n";
  const runtime::Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  const runtime::Fd console(memfd_create("console", MFD_CLOEXEC));
  const Process qemu =
      spawn({program_path("qemu-system-x86_64"), "-nodefaults", "-nic", "none", "-display", "none",
             "-no-reboot", "-accel", "kvm", "-cpu", "host", "-m", "256", "-serial", "stdio", "-kernel",
             image.kernel, "-append", "console=ttyS0 quiet panic=-1"},
            {.descriptors = {nothing.get(), console.get(), nothing.get()}, .signal_when_orphaned = SIGKILL});
  if (!qemu.ends_within(kProbePatience)) qemu.signal(SIGKILL);
  return qemu.reap() == 0 &&
         read_text("/proc/self/fd/" + std::to_string(console.get())).find("mount root") != std::string::npos;
}

// The verdict holds until this machine boots again. Asking for KVM by name tries a failed one afresh.
bool kvm_works(const GuestImage& image, bool insist) {
  if (!kvm_is_offered()) return false;
  const fs::path record = cache_directory() / "kvm-verdict";
  const std::string boot = read_text("/proc/sys/kernel/random/boot_id");
  const std::string verdict = read_text(record);
  if (verdict == boot + " works") return true;
  if (verdict == boot + " fails" && !insist) return false;
  const bool works = kernel_boots_under_kvm(image);
  publish_text(record, boot + (works ? " works\n" : " fails\n"));
  return works;
}

}  // namespace

std::string choose_accelerator(const std::string& wanted, const GuestImage& image) {
  if (wanted == "tcg") return wanted;
  if (kvm_works(image, wanted == "kvm")) return "kvm";
  if (wanted == "auto") return "tcg";
  throw std::runtime_error(
      "KVM does not work here: it needs vmx or svm in /proc/cpuinfo, access to /dev/kvm (the kvm group), and "
      "a guest that boots; leave out --accel to use software emulation");
}

std::optional<uint64_t> emulated_tsc_khz() {
#ifdef __x86_64__
  using Clock = std::chrono::steady_clock;
  const auto read_both = [] {
    // A reading during which the scheduler stepped in is taken again.
    for (;;) {
      const Clock::time_point time = Clock::now();
      const uint64_t ticks = __rdtsc();
      if (Clock::now() - time < 20us) return std::pair(time, ticks);
    }
  };
  const auto [start, first_ticks] = read_both();
  std::this_thread::sleep_for(20ms);
  const auto [end, last_ticks] = read_both();
  return (last_ticks - first_ticks) * 1000 / ((end - start) / 1us);
#else
  return std::nullopt;
#endif
}

}  // namespace hicain::lab
