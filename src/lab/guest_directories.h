// Which of a guest's directories a directory of the host may cover.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

namespace hicain::lab {

// The guest keeps its own files in these. The host's directory of the same name appears only to the
// commands that were started from it.
inline constexpr std::array<const char*, 3> kScratchDirectories = {"/root", "/tmp", "/var/tmp"};

inline bool is_scratch_directory(std::string_view path) {
  return std::ranges::find(kScratchDirectories, path) != kScratchDirectories.end();
}

// Whether `path` is `directory` or lies below it.
inline bool is_within(const std::filesystem::path& path, const std::filesystem::path& directory) {
  return std::mismatch(directory.begin(), directory.end(), path.begin(), path.end()).first == directory.end();
}

// The kernel's own trees, and the root, mean nothing on another machine.
inline bool is_never_shared(const std::filesystem::path& path) {
  return path == "/" || is_within(path, "/proc") || is_within(path, "/sys") ||
         (is_within(path, "/dev") && !is_within(path.parent_path(), "/dev/shm"));
}

// Shared only when the guest has nothing of that name: /usr/src/project is, /usr/lib is not.
inline bool is_in_system_tree(const std::filesystem::path& path) {
  constexpr std::array kTrees = {"/bin", "/boot", "/etc", "/lib", "/lib64", "/run", "/sbin", "/usr", "/var"};
  return !is_scratch_directory(path.native()) &&
         std::ranges::any_of(kTrees, [&](const char* tree) { return is_within(path, tree); });
}

}  // namespace hicain::lab
