// Labs are not on the data path, so they report errors as exceptions that carry the user's message.
#pragma once

#include <stdexcept>
#include <string_view>
#include <utility>

#include "runtime/fd.h"

namespace hicain::lab {

[[noreturn]] inline void throw_errno(std::string_view what, int error = errno) {
  throw std::runtime_error(runtime::system_failure(what, error).value());
}

template <typename T>
T value_or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace hicain::lab
