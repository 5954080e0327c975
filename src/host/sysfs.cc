// Writes the files that have changed, each at one stroke, since programs read them at any time.
#include "host/sysfs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "host/node.h"

namespace hicain::host {
namespace {

constexpr const char* kDraft = ".draft";

void make_folders_for(int root, const std::string& path) {
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    ::mkdirat(root, path.substr(0, end).c_str(), S_IRWXU);
  }
}

bool create(int root, const char* path, const Entry& entry) {
  if (entry.is_link) return ::symlinkat(entry.text.c_str(), root, path) == 0;
  const runtime::Fd file(::openat(root, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  return file && ::write(file.get(), entry.text.data(), entry.text.size()) == std::ssize(entry.text);
}

// Folders go with their last entry.
void remove(int root, std::string path) {
  for (int flags = 0; ::unlinkat(root, path.c_str(), flags) == 0 && path.find('/') != std::string::npos;
       flags = AT_REMOVEDIR) {
    path.resize(path.rfind('/'));
  }
}

}  // namespace

int Sysfs::publish(bool with_counters) {
  if (!root_) {
    const std::filesystem::path root = node_.folder() / HICAIN_HOST_ROOT;
    ::mkdir(root.c_str(), S_IRWXU);
    root_ = runtime::Fd(::open(root.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!root_) return -errno;
  }
  if (std::string latest = fingerprint(node_); latest != fingerprint_) {
    if (!write(devices_, describe_devices(node_, shows_interfaces_))) return -errno;
    fingerprint_ = std::move(latest);
  }
  return (!with_counters && !counters_.empty()) || write(counters_, describe_counters(node_)) ? 0 : -errno;
}

void Sysfs::update() {
  if (root_) publish(false);
}

bool Sysfs::write(Tree& written, const Tree& wanted) const {
  for (const auto& [path, entry] : wanted) {
    const auto found = written.find(path);
    if (found != written.end() && found->second == entry) continue;
    if (!replace(path, entry)) return false;
    written[path] = entry;
  }
  std::erase_if(written, [&](const auto& old) {
    if (wanted.contains(old.first)) return false;
    remove(root_.get(), old.first);
    return true;
  });
  return true;
}

bool Sysfs::replace(const std::string& path, const Entry& entry) const {
  const int root = root_.get();
  if (create(root, path.c_str(), entry)) return true;
  if (errno == ENOENT) {
    make_folders_for(root, path);
    return create(root, path.c_str(), entry);
  }
  if (errno != EEXIST) return false;
  ::unlinkat(root, kDraft, 0);
  // An exchange first, because ext4 makes a rename over a file wait for the disk.
  return create(root, kDraft, entry) &&
         (::renameat2(root, kDraft, root, path.c_str(), RENAME_EXCHANGE) == 0 ||
          ::renameat(root, kDraft, root, path.c_str()) == 0);
}

}  // namespace hicain::host
