#pragma once

#include "templates/language.h"

namespace qrjit::templates {

// A scaled column's sum of squares, after its entries were multiplied by boost().
struct Norm {
  // If a sum of squares is below the first, magnifying its entries by the second cannot make it overflow.
  // That also lifts the square of the smallest subnormal number into the normal range.
  static double least_plain_sum(Type type) { return type == Type::kF32 ? 0x1p-80 : 0x1p-700; }
  static double magnification(Type type) { return type == Type::kF32 ? 0x1p100 : 0x1p700; }

  Value boost() const;
  Value unboost() const;
  // An integer that orders as the true norms do, whatever their range: a floating-point number with two more
  // bits of exponent, and so two fewer of fraction. NaN counts as infinite, and what is negative as zero.
  Value key(const Value& inverse_scale) const;

  Value squares;
  Value is_small;
};

}  // namespace qrjit::templates
