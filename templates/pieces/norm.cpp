#include "templates/pieces/norm.h"

#include <cmath>

namespace qrjit::templates {

Value Norm::boost() const {
  return where(is_small, squares.kernel().constant(squares.type(), magnification(squares.type())), 1);
}

Value Norm::unboost() const {
  return where(is_small, squares.kernel().constant(squares.type(), 1 / magnification(squares.type())), 1);
}

Value Norm::key(const Value& inverse_scale) const {
  const Type type = squares.type();
  const auto bits = [&](const Value& x) { return x.bits_as(integer_like(type)); };
  const Value unboosted = squares.kernel().constant(
      integer_like(type), int64_t{std::ilogb(magnification(type))} << (traits(type).fraction_bits - 1));
  const Value sum = min(squares, INFINITY);
  return where(sum <= 0, 0, (bits(sum) >> 2) + (bits(inverse_scale) >> 1) + where(is_small, 0, unboosted));
}

}  // namespace qrjit::templates
