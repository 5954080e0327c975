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

// Names the option whose value was refused.
template <typename T>
T option_value(const std::string& name, Result<T> value) {
  if (!value) throw std::runtime_error("--" + name + ": " + value.error());
  return *value;
}

}  // namespace hicain::cli
