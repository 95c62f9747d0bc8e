#pragma once

#include "templates/general/operands.h"

namespace qrjit::templates::general {

// A column's sum of squares, after its entries were multiplied by boost().
struct Norm {
  // If a sum of squares is below the first, magnifying its entries by the second cannot make it overflow.
  // That also lifts the square of the smallest subnormal number into the normal range.
  static double least_plain_sum(Type type) { return type == Type::kF32 ? 0x1p-80 : 0x1p-700; }
  static double magnification(Type type) { return type == Type::kF32 ? 0x1p100 : 0x1p700; }

  Value boost() const;
  Value unboost() const;

  Value squares;
  Value is_small;
};

// LAPACK's reflector of a column, if that needs one. `alpha` is its first entry, boosted as the norm is.
struct Reflection {
  Reflection(const Number& alpha, const Norm& norm);

  Value beta;      // With the boost taken out.
  Number inverse;  // Turns the boosted tail into v.
  Number tau;
};

}  // namespace qrjit::templates::general
