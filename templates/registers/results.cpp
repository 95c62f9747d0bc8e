// Q comes from the factorisation's steps, run backwards on the identity. Each moves the columns down by one
// register, and brings in the next row at the top.

#include "templates/registers/results.h"

#include "templates/registers/factorisation.h"

namespace qrjit::templates::registers {
namespace {

void store_h(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
             const Value& matrix) {
  const int rows = static_cast<int>(largest_of_class(problem).m);
  store_coalesced(p.h.of(matrix, p.sizes.m, p.sizes.n), geometry, {rows, geometry.columns},
                  entries_of_h(geometry, image));
  store_taus(geometry, image, p, matrix);
}

// `signs` is a row, with an entry for each column of Q.
NumberTile form_q(const Geometry& geometry, const Image& image, const Tile& signs) {
  Kernel& k = signs.kernel();
  const int lanes = geometry.lanes;
  const int all = signs.size(kColumns);
  const Tile index = column_index(k, signs.layout());
  const auto identity = [&](const Value& row, int c) {
    return Number::from_real(where(index.at(0, c) == row, signs.at(0, c), 0), geometry.parts);
  };

  // Before step j, register i has row j + 1 + i. Columns up to j are still zero there, so a slot can join
  // late.
  NumberTile q(geometry.layout(geometry.rows, all / lanes),
               [&](int i, int c) { return identity(geometry.steps + i, c); });
  for (int first = (geometry.steps - 1) / geometry.steps_per_loop * geometry.steps_per_loop; first >= 0;
       first -= geometry.steps_per_loop) {
    const int height = geometry.height(first);
    const int skipped = first / lanes * lanes;
    const Layout layout = geometry.layout(height, (all - skipped) / lanes);
    const int joining = layout.size(kColumns) - q.size(kColumns);
    const NumberTileVariable formed({layout, [&](int i, int c) {
                                       return c >= joining && i < q.size(kRows) ? q.at(i, c - joining)
                                                                                : q.zero();
                                     }});
    geometry.for_steps(k, first, [&](const Value& turn) {
      const Value j = first + geometry.end_of_loop(first) - 1 - turn;
      const NumberTile x = image.column(j, height);
      const Number tau = image.tau(j);
      const Number factor = image.tail_factor(j);
      const NumberTile below = (*formed).slice(kRows, 0, height - 1);
      const NumberTile dots = adjoint_times(below_top(x), below);
      const NumberTile steps(dots.layout(), [&](int, int c) {
        return -tau * fma(conj(factor), dots.at(0, c), identity(j, skipped + c));
      });
      const NumberTile updated = add_product(below, below_top(image.kept(x, j, layout)),
                                             steps.map([&](const Number& x) { return x * factor; }));
      formed.set({layout, [&](int i, int c) {
                    return i > 0 ? updated.at(i - 1, c) : identity(j, skipped + c) + steps.at(0, c);
                  }});
    });
    q = *formed;
  }
  return q;
}

void store_qr(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
              const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const Problem largest = largest_of_class(problem);
  k.if_then(mine.in_batch, [&] {
    store_coalesced(p.r.of(mine.matrix, p.sizes.r_rows, p.sizes.n), geometry,
                    {static_cast<int>(largest.r_rows()), geometry.columns},
                    entries_of_r(problem, geometry, image));
  });
  if (problem.mode == QrMode::kR) return;

  const Layout row = geometry.layout(1, geometry.slots_for(static_cast<int>(largest.q_columns())));
  const Tile signs =
      map([&](const Value& i) { return sign_of(problem, geometry, image, i); }, column_index(k, row));
  const NumberTile q = form_q(geometry, image, signs);
  k.if_then(mine.in_batch,
            [&] { store_columns(p.h.of(mine.matrix, p.sizes.m, p.sizes.q_columns), geometry, q); });
}

}  // namespace

void store_results(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
                   const Assignment& mine) {
  if (problem.operation == Operation::kQr) return store_qr(problem, geometry, image, p, mine);
  mine.matrix.kernel().if_then(mine.in_batch, [&] { store_h(problem, geometry, image, p, mine.matrix); });
}

void store_taus(const Geometry& geometry, const Image& image, const Parameters& p, const Value& matrix) {
  const Pointer taus = p.tau.of(matrix);
  for (int first = 0; first < geometry.steps; first += geometry.lanes) {
    const Value j = matrix.kernel().thread() % geometry.lanes + first;
    store_if(j < p.sizes.reflectors, taus + j * geometry.parts,
             converted(image.tau(min(j, geometry.steps - 1)), taus.element()).parts);
  }
}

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
