// orgqr and ormqr. A block takes a strip of the identity or of C, and applies the reflectors one by one.

#include "codegen/groups/grid_team.h"
#include "templates/general/held_columns.h"
#include "templates/general/kernels.h"

namespace qrjit::templates::general {
namespace {

struct Parameters {
  Parameters(Signature& signature, const Problem& problem, const Geometry& geometry)
      : strip(signature, problem, geometry),
        h(signature, "h", geometry.element, Kind::kInput, problem.a, problem.reflectors == 0),
        tau(signature, "tau", geometry.element, Kind::kTau, vectors(problem.tau_stride),
            problem.reflectors == 0),
        c(signature, "c", geometry.element, Kind::kOperand, problem.c),
        product(signature, "product", geometry.element, Kind::kOutput, problem.h),
        reflectors(signature.integer("reflectors", problem.reflectors)),
        adjoint(signature.integer("adjoint", problem.transpose ? 1 : 0)),
        conjugated(signature.integer("conjugated", problem.conjugated ? 1 : 0)) {}

  StripParameters strip;
  Batch h, tau, c, product;
  Value reflectors, adjoint, conjugated;
};

template <class Strip>
void reflect_strips(Kernel& k, const Geometry& geometry, const Parameters& p, bool makes_q) {
  const Strip columns(k, geometry, p.strip);
  // Q may overwrite H, so its strips go from the last to the first, and each is stored after the one before.
  const Value takes_turns = makes_q ? p.strip.strips > 1 : Value(false);
  p.strip.for_each_task(k, takes_turns, [&](const Value& task) {
    const Value matrix = task % p.strip.batch;
    const Value turn = (task / p.strip.batch).to(Type::kI32);
    const Value first = (p.strip.strips - 1 - turn) * p.strip.width;
    const Value slots = min(p.strip.width, p.strip.n - first);
    const Reflectors reflectors{p.h.of(matrix), p.tau.of(matrix).column(0)};

    if (makes_q) {
      const Reader identity = [&](const Tile& row, const Tile& slot) {
        return NumberTile::from_real((row == first + slot).to(geometry.element.part), geometry.element.parts);
      };
      columns.load(slots, false, identity, 1);
      columns.multiply_by_q(reflectors, {.columns = slots,
                                         .count = min(p.reflectors, first + slots),
                                         .adjoint = false,
                                         .diagonal = -first});
    } else {
      const Matrix c = p.c.of(matrix);
      const Reader operand = [&](const Tile& row, const Tile& slot) {
        return conj_if(p.conjugated != 0, c.load(row, first + slot));
      };
      columns.load(slots, c.is_row_major(), operand, 1);
      columns.multiply_by_q(reflectors, {.columns = slots, .count = p.reflectors, .adjoint = p.adjoint != 0});
    }

    k.if_then(takes_turns, [&] {
      wait_for_count(p.strip.counters(matrix), turn);
      k.if_then(k.thread() == 0, [&] { add_release(p.strip.counters(matrix), 1); });
    });
    columns.store_unscaled(slots, p.product.of(matrix).from_column(first), p.conjugated != 0);
  });
}

}  // namespace

Schedule reflect_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const bool makes_q = problem.operation == Operation::kOrgqr;
  return strip_schedule(makes_q ? "orgqr" : "ormqr", problem, gpu, geometry, [=](Signature& signature) {
    return [=, p = Parameters(signature, problem, geometry)](Kernel& k) {
      (geometry.held ? reflect_strips<HeldColumns> : reflect_strips<Columns>)(k, geometry, p, makes_q);
    };
  });
}

}  // namespace qrjit::templates::general
