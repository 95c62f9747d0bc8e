#pragma once

#include "codegen/core/number.h"
#include "templates/language.h"
#include "templates/schedule.h"

// The first step of Operation::kLeastSquares.
namespace qrjit::templates {

// Copies A (kInput) to kOutput and B (kOperand) to kR, both packed. A column that is near overflow or
// underflow is multiplied by a power of two on the way. kTau gets the exponents: for each matrix, a 32-bit
// integer for each column of A and then of B.
Schedule scaled_copy_schedule(const Problem& problem, const Gpu& gpu);

// That exponent, for a column whose largest entry is `largest`.
Value safe_range_exponent(const Value& largest);

// `exponent` is one of those, or the difference of two.
Value times_power_of_two(const Value& x, const Value& exponent);
Number parts_times_power_of_two(Number x, const Value& exponent);

}  // namespace qrjit::templates
