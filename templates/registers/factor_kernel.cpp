// geqrf and qr of small matrices: a Factorisation, whose results are then copied out of its image. A matrix
// whose rows have grown too much is factored again instead.

#include "templates/registers/factorisation.h"
#include "templates/registers/growth.h"
#include "templates/registers/kernels.h"
#include "templates/registers/results.h"
#include "templates/registers/retry.h"

namespace qrjit::templates::registers {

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
  store_results(problem, geometry, image, p, mine.only_if(!has_grown));
  if (growth) retry_in_fp64(problem, geometry, image, p, mine.only_if(has_grown));
}

}  // namespace qrjit::templates::registers
