#pragma once

#include <type_traits>

#include "codegen/core/value.h"

namespace qrjit::codegen {

template <class Integer>
constexpr Integer ceil_div(Integer a, std::type_identity_t<Integer> b) {
  return (a + b - 1) / b;
}

// On the device, for a numerator that is not negative.
inline Value ceil_div(const Value& a, const Value& b) { return (a + b - 1) / b; }

template <class Integer>
constexpr Integer round_up(Integer a, std::type_identity_t<Integer> b) {
  return ceil_div(a, b) * b;
}

}  // namespace qrjit::codegen
