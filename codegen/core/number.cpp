#include "codegen/core/number.h"

#include "codegen/core/arithmetic.h"
#include "codegen/core/kernel.h"

namespace qrjit::codegen {

Number Number::from_real(const Value& real, int parts) {
  Number number{{real}};
  if (parts == 2) number.parts.push_back(real.kernel().constant(real.type(), 0));
  return number;
}

Number conj(const Number& x) { return x.is_complex() ? Number{{x.real(), -x.parts[1]}} : x; }
Number conj_if(const Value& condition, const Number& x) { return where(condition, conj(x), x); }

Number operator-(const Number& x) {
  Number result = x;
  for (Value& part : result.parts) part = -part;
  return result;
}

Number operator+(const Number& a, const Number& b) {
  Number result = a;
  for (size_t i = 0; i < a.parts.size(); ++i) result.parts[i] = a.parts[i] + b.parts[i];
  return result;
}

Number operator*(const Number& x, const Value& real) {
  Number result = x;
  for (Value& part : result.parts) part = part * real;
  return result;
}

Number operator/(const Number& x, const Value& real) {
  Number result = x;
  for (Value& part : result.parts) part = part / real;
  return result;
}

Number operator*(const Number& a, const Number& b) {
  Number by_real = a * b.real();
  if (!a.is_complex()) return by_real;
  return {{fma(-a.parts[1], b.parts[1], by_real.real()), fma(a.real(), b.parts[1], by_real.parts[1])}};
}

Number fma(const Number& a, const Number& b, const Number& c) {
  const Value real = fma(a.real(), b.real(), c.real());
  if (!a.is_complex()) return {{real}};
  return {
      {fma(-a.parts[1], b.parts[1], real), fma(a.real(), b.parts[1], fma(a.parts[1], b.real(), c.parts[1]))}};
}

Number where(const Value& condition, const Number& if_true, const Number& if_false) {
  Number result;
  for (size_t i = 0; i < if_true.parts.size(); ++i)
    result.parts.push_back(where(condition, if_true.parts[i], if_false.parts[i]));
  return result;
}

Value squared_magnitude(const Number& x) {
  const Value square = x.real() * x.real();
  return x.is_complex() ? fma(x.parts[1], x.parts[1], square) : square;
}

Value largest_part(const Number& x) {
  return x.is_complex() ? max(abs(x.real()), abs(x.parts[1])) : abs(x.real());
}

}  // namespace qrjit::codegen
