#pragma once

#include "codegen/core/value.h"

namespace qrjit::codegen {

// A real number, which has one part, or a complex one, which has two. Code that is written for Numbers serves
// both, and traces nothing for an imaginary part that is not there. Operands have equally many parts.
struct Number {
  static Number from_real(const Value& real, int parts);

  bool is_complex() const { return parts.size() == 2; }
  const Value& real() const { return parts[0]; }

  Values parts;
};

Number conj(const Number& x);
Number conj_if(const Value& condition, const Number& x);
Number operator-(const Number& x);
Number operator+(const Number& a, const Number& b);
Number operator*(const Number& x, const Value& real);
Number operator/(const Number& x, const Value& real);
Number operator*(const Number& a, const Number& b);
// a * b + c, in fused operations.
Number fma(const Number& a, const Number& b, const Number& c);
Number where(const Value& condition, const Number& if_true, const Number& if_false);

// |x|^2, with no care for its range.
Value squared_magnitude(const Number& x);
// The larger magnitude of the parts. It ignores NaN.
Value largest_part(const Number& x);

}  // namespace qrjit::codegen
