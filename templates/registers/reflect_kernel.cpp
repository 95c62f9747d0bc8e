// Multiplies small matrices by Q, or forms it, one reflector at a time.
//
// A thread holds one column of C, or of the identity, and reads each reflector itself: the L1 cache shares it
// among a matrix's threads. Q may overwrite the reflectors, so a block holds all of it and stores after a
// barrier.

#include "templates/registers/kernels.h"

namespace qrjit::templates::registers {
namespace {

NumberTile identity(const Geometry& geometry, const Value& first_column) {
  const Value column = first_column + first_column.kernel().thread() % geometry.lanes;
  return {geometry.layout(geometry.rows, 1),
          [&](int i, int) { return Number::from_real((column == i).to(geometry.part), geometry.parts); }};
}

// LAPACK's v, from column j of H.
NumberTile load_v(const Geometry& geometry, const NumberMatrix& h, const Value& j, int run) {
  const NumberTile stored = load(h.from(0, j), Geometry::column(geometry.rows), run);
  return {stored.layout(), [&](int i, int) {
            return where(j < i, stored.at(i, 0),
                         Number::from_real((j <= i).to(geometry.part), geometry.parts));
          }};
}

}  // namespace

void reflect(const Problem& problem, const Geometry& geometry, const Parameters& p, const Assignment& mine) {
  Kernel& k = mine.matrix.kernel();
  const bool makes_q = problem.operation == Operation::kOrgqr;
  const auto own_part = [&](const NumberBatch& batch) {
    return batch.of(mine.matrix, p.sizes.m, p.sizes.n).from(0, mine.first_column);
  };
  const auto as_stored = [&](const Number& x) { return problem.conjugated ? conj(x) : x; };
  const NumberTileVariable c(makes_q ? identity(geometry, mine.first_column)
                                     : load_columns(own_part(p.c), geometry, 1).map(as_stored));

  const NumberMatrix h = p.a.of(mine.matrix, p.sizes.m, p.sizes.reflectors);
  const Pointer taus = p.tau.of(mine.matrix);
  with_column_runs(h, geometry.rows, [&](int run) {
    k.loop(0, p.sizes.reflectors, 1, [&](const Value& turn) {
      const Value j = problem.transpose ? turn : p.sizes.reflectors - 1 - turn;
      const Number tau{(taus + j * geometry.parts).load(geometry.parts)};
      const NumberTile v = load_v(geometry, h, j, run);
      const NumberTile steps = adjoint_times(v, *c).map(
          [&](const Number& dot) { return -(problem.transpose ? conj(tau) : tau) * dot; });
      c.set(add_product(*c, v, steps));
    });
  });
  if (makes_q) sync_block(k);
  k.if_then(mine.in_batch, [&] { store_columns(own_part(p.h), geometry, (*c).map(as_stored)); });
}

}  // namespace qrjit::templates::registers
