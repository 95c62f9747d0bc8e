// geqrf and qr of small matrices: a Factorisation, whose results are then copied out of its image. A matrix
// whose rows have grown too much is factored again instead.
//
// Q comes from the same steps run backwards on the identity. Each moves the columns down by one register, and
// brings in the next row at the top.

#include "templates/registers/factorisation.h"
#include "templates/registers/growth.h"
#include "templates/registers/kernels.h"
#include "templates/registers/results.h"
#include "templates/registers/retry.h"

namespace qrjit::templates::registers {
namespace {

void store_h(const Problem& problem, const Geometry& geometry, const Image& image, const Parameters& p,
             const Value& matrix) {
  const int rows = static_cast<int>(largest_of_class(problem).m);
  store_coalesced(p.h.of(matrix, p.sizes.m, p.sizes.n), geometry, {rows, geometry.columns},
                  entries_of_h(geometry, image));
  for (int first = 0; first < geometry.steps; first += geometry.lanes) {
    const Value j = matrix.kernel().thread() % geometry.lanes + first;
    store_if(j < p.sizes.reflectors, p.tau.of(matrix) + j * geometry.parts,
             image.tau(min(j, geometry.steps - 1)).parts);
  }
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
    k.loop(first, geometry.end_of_loop(first), 1, [&](const Value& turn) {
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

void factor(const Problem& problem, const Geometry& geometry, const Parameters& p, const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const Image image(k, geometry);
  const NumberMatrix input = p.a.of(mine.matrix, p.sizes.m, p.sizes.n);
  const NumberTile a = load_columns(input, geometry, geometry.slots_for(geometry.columns));
  const Scales scales(a);
  std::optional<Growth> growth;
  if (geometry.retries) growth.emplace(geometry, image, input, a, scales);
  Factorisation factorisation(k, geometry, image, scales, scales.inverses);
  if (problem.pivoting) factorisation.pivot(p, mine.matrix);
  factorisation.run(a);

  if (problem.pivoting) {
    const Tile places = factorisation.places();
    for_each(
        [&](const Value& place, const Value& column) {
          store_if(mine.in_batch & (column < p.sizes.n), p.pivots.of(mine.matrix, p.sizes.n) + place,
                   {column});
        },
        places, column_index(k, places.layout()));
  }
  const Value has_grown = growth ? growth->is_large() : k.constant(Type::kBool, false);
  const Assignment settled = mine.only_if(!has_grown);
  if (problem.operation == Operation::kQr) {
    store_qr(problem, geometry, image, p, settled);
  } else {
    k.if_then(settled.in_batch, [&] { store_h(problem, geometry, image, p, mine.matrix); });
  }
  if (growth) retry_in_fp64(problem, geometry, image, p, mine.only_if(has_grown));
}

}  // namespace qrjit::templates::registers
