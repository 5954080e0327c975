// The run directory: where a lab's sockets are, and who may use it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/fd.h"

namespace hicain::fabric {

class RunDir {
 public:
  // The value of --run-dir unless that is empty, else HICAIN_RUN_DIR, else /tmp/hicain.
  static RunDir resolve(const std::string& option = {});

  // Always absolute.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // `name` is the port's Topology::socket_name().
  [[nodiscard]] std::filesystem::path port_socket(const std::string& name) const {
    return path_ / (name + ".sock");
  }
  [[nodiscard]] std::filesystem::path stream_socket(const std::string& name) const {
    return path_ / (name + ".stream");
  }
  [[nodiscard]] std::filesystem::path management_socket() const { return path_ / "mgmt.sock"; }
  // Written by a daemon that runs in the background.
  [[nodiscard]] std::filesystem::path log_file() const { return path_ / "vswitchd.log"; }

  // Fails if the directory, or a symbolic link in its place, is someone else's. It need not exist.
  [[nodiscard]] Result<> check_owner() const;
  // Makes the directory if need be, checks its owner, and makes it private.
  [[nodiscard]] Result<> prepare() const;

  // The process id of the daemon that holds the directory, if one does; 0 if it is in another
  // PID namespace. The daemon itself must not ask, since that would drop its lock.
  [[nodiscard]] std::optional<pid_t> daemon() const;

 private:
  friend class RunDirClaim;
  explicit RunDir(std::filesystem::path path) : path_(std::move(path)) {}
  [[nodiscard]] std::filesystem::path lock_file() const { return path_ / "vswitchd.lock"; }

  std::filesystem::path path_;
};

// A daemon's hold on a run directory. Taking it clears away a dead daemon's sockets. Giving it up
// removes our own files, and the directory too if that leaves it empty.
class RunDirClaim {
 public:
  static Result<RunDirClaim> take(const RunDir& dir);
  RunDirClaim(RunDirClaim&&) = default;
  ~RunDirClaim();

 private:
  RunDirClaim(RunDir dir, runtime::Fd lock) : dir_(std::move(dir)), lock_(std::move(lock)) {}

  RunDir dir_;
  runtime::Fd lock_;
};

}  // namespace hicain::fabric
