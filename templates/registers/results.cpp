#include "templates/registers/results.h"

namespace qrjit::templates::registers {

EntryAt entries_of_h(const Geometry& geometry, const Image& image) {
  return [&](const Value& row, const Value& column, const Value& is_inside) {
    const Number x = image.load_if(is_inside, row, column);
    return where(row > column, x * image.tail_factor(min(column, geometry.steps - 1)), x);
  };
}

EntryAt entries_of_r(const Problem& problem, const Geometry& geometry, const Image& image) {
  return [&](const Value& row, const Value& column, const Value& is_inside) {
    const Value is_upper = is_inside & (row <= column);
    const Number x = image.load_if(is_upper, row, column);
    return problem.positive ? x * where(is_upper, sign_of(problem, geometry, image, row), 1) : x;
  };
}

Value sign_of(const Problem& problem, const Geometry& geometry, const Image& image, const Value& i) {
  const Value one = i.kernel().constant(geometry.part, 1);
  if (!problem.positive) return one;
  const Value inside = min(i, geometry.steps - 1);
  return where((i < geometry.steps) & (image.load(inside, inside).real() < 0), -one, one);
}

}  // namespace qrjit::templates::registers
