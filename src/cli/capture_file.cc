// Writes a capture, and keeps it from filling the disk.
#include "cli/capture_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "fabric/pcapng.h"

namespace hicain::cli {
namespace {

// A capture leaves this much free, or a twentieth of a small disk.
constexpr uint64_t kDiskReserve = uint64_t{512} << 20;
constexpr uint64_t kSmallDiskShare = 20;

}  // namespace

Result<CaptureFile> CaptureFile::open(const std::string& path) {
  const bool standard = path == "-";
  if (standard && ::isatty(STDOUT_FILENO) != 0) {
    return failure("a capture is not text; name a file with -w, or pipe it: -w - | tshark -r -");
  }
  runtime::Fd fd(standard ? ::dup(STDOUT_FILENO)
                          : ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return runtime::system_failure("cannot write " + path);
  CaptureFile file(std::move(fd), standard ? "standard output" : path);
  file.regular_ = S_ISREG(status.st_mode);
  return file;
}

Result<bool> CaptureFile::append(std::span<const uint8_t> blocks, const std::function<bool()>& give_up) {
  // The header goes in whatever the reserve, since an empty file is no capture.
  if (std::exchange(started_, true) && would_fill_disk(blocks.size())) {
    return failure("stopped, because the disk that holds " + name_ +
                   " is nearly full; free some space, or use --count or --filter");
  }
  for (size_t written = 0; written < blocks.size();) {
    if (!regular_ && give_up()) return false;
    const ssize_t size = ::write(fd_.get(), &blocks[written], blocks.size() - written);
    if (size >= 0) {
      written += size;
    } else if (errno == EPIPE) {
      return false;
    } else if (errno != EINTR) {
      const auto error = runtime::system_failure("stopped, because " + name_ + " takes no more");
      const auto kept = fabric::pcapng::scan(blocks.first(written));
      packets_ += kept.packets;
      const auto excess = static_cast<off_t>(written - kept.size);
      if (regular_ && excess > 0 && ::ftruncate(fd_.get(), ::lseek(fd_.get(), 0, SEEK_CUR) - excess) != 0) {
        return failure(error.value() + "; its last frame is cut short");
      }
      return error;
    }
  }
  packets_ += fabric::pcapng::scan(blocks).packets;
  return true;
}

bool CaptureFile::would_fill_disk(size_t size) const {
  struct statvfs disk{};
  if (!regular_ || ::fstatvfs(fd_.get(), &disk) != 0 || disk.f_blocks == 0) return false;
  const uint64_t reserve = std::min(kDiskReserve, disk.f_blocks * disk.f_frsize / kSmallDiskShare);
  return disk.f_bavail * disk.f_frsize < reserve + size;
}

}  // namespace hicain::cli
