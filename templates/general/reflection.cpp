#include "templates/general/reflection.h"

namespace qrjit::templates::general {
namespace {

// To within an ulp, with none of the operator's subroutine.
Value quick_root(const Value& x) {
  const Value inverse = approximate_rsqrt(x);
  Value root = x * inverse;
  for (int step = 0; step < (x.type() == Type::kF32 ? 1 : 2); ++step)
    root = fma(fma(-root, root, x), inverse * 0.5, root);
  return root;
}

}  // namespace

Reflection::Reflection(const Number& alpha, const Norm& norm) {
  const Value root = quick_root(norm.squares);
  const Value length = copysign(where(root < abs(alpha.real()), alpha.real(), root), alpha.real());
  Number pivot = alpha;
  pivot.parts[0] = alpha.real() + length;
  beta = -length * norm.unboost();
  inverse = pivot.is_complex() ? conj(pivot) * quick_divide(1, squared_magnitude(pivot))
                               : Number{{quick_divide(1, pivot.real())}};
  for (Value& part : inverse.parts) part = where(norm.squares == 0, 0, part);
  for (const Value& part : pivot.parts) tau.parts.push_back(quick_divide(part, length));
}

}  // namespace qrjit::templates::general
