#pragma once

#include "templates/general/operands.h"
#include "templates/pieces/norm.h"

namespace qrjit::templates::general {

// LAPACK's reflector of a column, if that needs one. `alpha` is its first entry, boosted as the norm is.
struct Reflection {
  Reflection(const Number& alpha, const Norm& norm);

  Value beta;      // With the boost taken out.
  Number inverse;  // Turns the boosted tail into v.
  Number tau;
};

}  // namespace qrjit::templates::general
