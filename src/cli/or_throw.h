// Turns a failed Result into the exception that ends a command with its message.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "base/result.h"

namespace hicain::cli {

template <typename T>
T or_throw(Result<T> result) {
  if (!result) throw std::runtime_error(result.error());
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace hicain::cli
