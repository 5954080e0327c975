// Mounts and unmounts hot-plugged virtio-9p devices. The host starts one command at a time on a node,
// so nothing here needs a lock.
#include "tools/shares.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cerrno>

#include "lab/errors.h"
#include "lab/files.h"
#include "lab/guest_directories.h"
#include "tools/boot.h"

namespace hicain::agent {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kDriverDirectory = "/sys/bus/virtio/drivers/9pnet_virtio";
constexpr const char* kMountPointMark = "trusted.hicain.mount_point";

// Holds the device number of the share's file system while it is mounted.
fs::path record_path(const lab::Share& share) {
  return fs::path("/run/hicain/shares") / share.tag;
}

fs::path mount_point(const lab::Share& share) {
  return lab::is_scratch_directory(share.path) ? "/run/hicain/host" + share.path : share.path;
}

std::string device_number(const fs::path& path) {
  // Without asking the host, whose directory may be gone.
  struct statx status{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, 0, &status) != 0) return "none";
  return std::to_string(status.stx_dev_major) + ':' + std::to_string(status.stx_dev_minor);
}

void make_mount_point(const fs::path& path) {
  fs::path prefix;
  for (const fs::path& part : path) {
    prefix /= part;
    if (mkdir(prefix.c_str(), 0755) == 0) setxattr(prefix.c_str(), kMountPointMark, "", 0, 0);
  }
}

bool device_is_bound(const std::string& tag) {
  return std::ranges::any_of(fs::directory_iterator(kDriverDirectory), [&](const fs::path& device) {
    const std::string text = lab::read_text(device / "mount_tag");
    return text.substr(0, text.find('\0')) == tag;
  });
}

void mount_share(const lab::Share& share) {
  if (!fs::exists(kDriverDirectory)) run_checked({"modprobe", "--all", "9pnet_virtio", "9p"});
  // A kernel without PCI hot-plug finds the device only when told to look.
  if (!device_is_bound(share.tag)) lab::write_text("/sys/bus/pci/rescan", "1");

  const fs::path target = mount_point(share);
  make_mount_point(target);
  int error = ENODEV;
  lab::wait_until(30s, [&] {
    if (!device_is_bound(share.tag)) return false;
    // No cache, so that the host and every node see each other's writes at once.
    const char* options = "trans=virtio,version=9p2000.L,msize=512000,cache=none";
    error = mount(share.tag.c_str(), target.c_str(), "9p", MS_NODEV, options) == 0 ? 0 : errno;
    return error != ENOENT;
  });
  if (error != 0) lab::throw_errno("cannot mount " + share.path, error);
  fs::create_directories(record_path(share).parent_path());
  lab::write_text(record_path(share), device_number(target));
}

}  // namespace

void attach_share(const lab::Share& share) {
  const fs::path target = mount_point(share);
  if (lab::read_text(record_path(share)) != device_number(target)) mount_share(share);
  if (!lab::is_scratch_directory(share.path)) return;

  const char* path = share.path.c_str();
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, path, nullptr, MS_SLAVE, nullptr) != 0 ||
      mount(target.c_str(), path, nullptr, MS_BIND, nullptr) != 0) {
    lab::throw_errno("cannot mount " + share.path);
  }
}

bool release_share(const lab::Share& share) {
  const std::string mounted = lab::read_text(record_path(share));
  if (mounted.empty()) return true;
  const fs::path target = mount_point(share);
  if (mounted != device_number(target) || umount(target.c_str()) != 0) return false;
  fs::remove(record_path(share));
  return true;
}

bool is_guests_own(const fs::path& path) {
  return fs::exists(path) && getxattr(path.c_str(), kMountPointMark, nullptr, 0) < 0;
}

}  // namespace hicain::agent
