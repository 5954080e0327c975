// Whole small files, and waiting for a condition that gives no event.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>

#include "runtime/fd.h"

namespace hicain::lab {

// Without its final newline. Empty when the file cannot be read.
inline std::string read_text(const std::filesystem::path& path) {
  std::ostringstream stream;
  stream << std::ifstream(path).rdbuf();
  std::string text = std::move(stream).str();
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

inline bool write_text(const std::filesystem::path& path, std::string_view text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// Readers see the old text or the new, never a part.
inline bool publish_text(const std::filesystem::path& path, std::string_view text) {
  const std::filesystem::path draft = path.string() + ".new" + std::to_string(getpid());
  std::error_code error;
  std::filesystem::remove(draft, error);
  const runtime::Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || write(file.get(), text.data(), text.size()) != std::ssize(text)) return false;
  std::filesystem::rename(draft, path, error);
  return !error;
}

template <typename Condition>
bool wait_until(std::chrono::milliseconds timeout, const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (std::chrono::microseconds pause(500); !condition(); pause += pause / 4) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    pause = std::min<std::chrono::microseconds>(pause, std::chrono::milliseconds(20));
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace hicain::lab
