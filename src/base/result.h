// A value, or a message for the user that says why there is none.
#pragma once

#include <string>
#include <utility>

#include <tl/expected.hpp>

namespace hicain {

template <typename T = void>
using Result = tl::expected<T, std::string>;

inline tl::unexpected<std::string> failure(std::string message) {
  return tl::make_unexpected(std::move(message));
}

}  // namespace hicain
