// An open device of the services: rdma_cm, umad or issm.
#pragma once

#include <cerrno>
#include <cstdint>
#include <functional>
#include <span>

#include "nic/memory.h"

namespace hicain::host::services {

class DeviceFile;

// The process that makes a call.
class Caller {
 public:
  Caller() = default;
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() = default;

  virtual bool read(uint64_t address, std::span<uint8_t> to) = 0;
  virtual bool write(uint64_t address, std::span<const uint8_t> from) = 0;
  // Whether another of its threads is about to read the file.
  [[nodiscard]] virtual bool has_other_reader() const { return false; }
  // Null unless the descriptor is a device of this node's services.
  virtual DeviceFile* file(int descriptor) = 0;
};

// Calls return what the system call would, or a negated errno. None blocks: after -EAGAIN the caller waits
// until the file is readable.
class DeviceFile {
 public:
  DeviceFile() = default;
  DeviceFile(const DeviceFile&) = delete;
  DeviceFile& operator=(const DeviceFile&) = delete;
  virtual ~DeviceFile() = default;

  virtual int64_t write(Caller& /*caller*/, std::span<const uint8_t> /*bytes*/) { return -EINVAL; }
  virtual int64_t read(Caller& /*caller*/, uint64_t /*address*/, size_t /*size*/) { return -EINVAL; }
  virtual int64_t ioctl(Caller& /*caller*/, uint32_t /*request*/, uint64_t /*argument*/) { return -ENOTTY; }

  // It hears of each change.
  void watch(std::function<void(bool readable)> watcher) { watcher_ = std::move(watcher); }
  [[nodiscard]] bool is_readable() const { return readable_; }

 protected:
  void set_readable(bool readable) {
    if (readable == readable_) return;
    readable_ = readable;
    if (watcher_) watcher_(readable);
  }

 private:
  std::function<void(bool)> watcher_;
  bool readable_ = false;
};

}  // namespace hicain::host::services
