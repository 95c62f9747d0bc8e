// Least squares of small matrices. B's columns go through A's Factorisation, which leaves R and the top of
// Q'B in the image, and the rest of Q'B, whose norms are the residuals', in registers. Then each lane solves
// for its own right-hand sides.
//
// As in gels, the solve is on columns that are moved into a safe range (compose/scaled_copy.h).

#include "templates/compose/scaled_copy.h"
#include "templates/registers/factorisation.h"
#include "templates/registers/kernels.h"

namespace qrjit::templates::registers {
namespace {

// Solves with the leading triangle of order n. A size class has more, whose columns are zero.
NumberTile substitute(const Image& image, const NumberTile& y, const Value& n) {
  NumberTile x = y;
  for (int j = y.size(kRows) - 1; j >= 0; --j) {
    const Value is_inside = y.zero().real().kernel().constant(Type::kI32, j) < n;
    const Value diagonal = where(is_inside, image.load(j, j).real(), 1);
    const NumberTile solved = x.slice(kRows, j, 1).map([&](const Number& entry) { return entry / diagonal; });
    x = NumberTile(y.layout(), [&](int i, int c) {
      return i < j    ? fma(-image.load(i, j), solved.at(0, c), x.at(i, c))
             : i == j ? solved.at(0, c)
                      : x.at(i, c);
    });
  }
  return x;
}

Value first_zero_on_diagonal(Kernel& k, const Geometry& geometry, const Image& image, const Value& n) {
  Value status = k.constant(Type::kI32, 0);
  for (int j = geometry.steps - 1; j >= 0; --j)
    status = where((image.load(j, j).real() == 0) & (k.constant(Type::kI32, j) < n), j + 1, status);
  return status;
}

}  // namespace

void solve(const Geometry& geometry, const Parameters& p, const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const int lanes = geometry.lanes;
  const Value& n = p.sizes.n;
  const Image image(k, geometry);
  const NumberTile a =
      load_columns(p.a.of(mine.matrix, p.sizes.m, n), geometry, geometry.slots_for(geometry.columns));
  const NumberTile b = load_columns(p.c.of(mine.matrix, p.sizes.m, geometry.sides), geometry,
                                    geometry.slots_for(geometry.sides));
  const int first_side = a.size(kColumns);
  const int width = b.size(kColumns);
  const NumberTile both(geometry.layout(geometry.rows, (first_side + width) / lanes),
                        [&](int i, int c) { return c < first_side ? a.at(i, c) : b.at(i, c - first_side); });
  const Scales scales(both);
  const Tile exponents = map(safe_range_exponent, scales.largest);
  const Factorisation factorisation(k, geometry, image, scales,
                                    map(times_power_of_two, scales.inverses, exponents));
  const NumberTile left = factorisation.run(both);

  const Tile places = factorisation.places().slice(kColumns, first_side, width);
  const NumberTile y(geometry.layout(geometry.steps, width / lanes),
                     [&](int i, int c) { return image.load_if(places.at(0, c) >= 0, i, places.at(0, c)); });
  const NumberTile scaled_x = substitute(image, y, n);
  const NumberTile x(y.layout(), [&](int i, int c) {
    const Value of_column = shuffle(exponents.at(0, i / lanes * lanes), i % lanes, lanes);
    return parts_times_power_of_two(scaled_x.at(i, c), of_column - exponents.at(0, first_side + c));
  });

  k.if_then(mine.in_batch, [&] {
    store_columns(p.h.of(mine.matrix, n, geometry.sides), geometry, x);
    store_if(k.thread() % lanes == 0, p.status.of(mine.matrix),
             {first_zero_on_diagonal(k, geometry, image, n)});
    k.if_then(p.residuals.is_given(), [&] {
      // The steps of a size class go on past n, and take some of the residual's rows to the image.
      const NumberTile taken(y.layout(), [&](int i, int c) {
        return where(k.constant(Type::kI32, i) < n, y.zero(),
                     parts_times_power_of_two(y.at(i, c), -exponents.at(0, first_side + c)));
      });
      const NumberTile below = left.slice(kColumns, left.size(kColumns) - width, width) *
                               scales.inverses.slice(kColumns, first_side, width);
      for_each(
          [&](const Value& place, const Value& residual) {
            store_if(place >= 0, p.residuals.of(mine.matrix, geometry.sides) + (place - geometry.columns),
                     {residual});
          },
          places, squared_norms(taken) + squared_norms(below));
    });
  });
}

}  // namespace qrjit::templates::registers
