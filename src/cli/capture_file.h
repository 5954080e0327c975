// Where a capture is written. A file only ever grows by whole blocks, so it can always be read.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "runtime/fd.h"

namespace hicain::cli {

class CaptureFile {
 public:
  // "-" is standard output.
  static Result<CaptureFile> open(const std::string& path);

  // False if the reader of a pipe has gone, or if `give_up` says so after a signal.
  Result<bool> append(std::span<const uint8_t> blocks, const std::function<bool()>& give_up);
  [[nodiscard]] uint64_t packets() const { return packets_; }

 private:
  CaptureFile(runtime::Fd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}
  [[nodiscard]] bool would_fill_disk(size_t size) const;

  runtime::Fd fd_;
  std::string name_;
  uint64_t packets_ = 0;
  bool regular_ = false;
  bool started_ = false;
};

}  // namespace hicain::cli
