// qr and least squares, from the kernels of geqrf, orgqr and ormqr.
//
//   tall     A = Q R          R x = Q'b
//   wide     A' = Q R         R'z = b, and x = Q z
//   pivoted  A P = Q R        T is R's rows up to its rank, and T (P'x) = Q'b is solved as a wide system

#include "templates/compose/sequence.h"
#include "templates/compose/triangular_solve.h"
#include "templates/general/kernels.h"
#include "templates/general/qr_passes.h"
#include "templates/general/system_passes.h"

namespace qrjit::templates::general {
namespace {

// In place, in the workspace.
Problem packed_geqrf(const Problem& problem, int64_t m, int64_t n) {
  return {.batch = problem.batch,
          .m = m,
          .n = n,
          .scalar = problem.scalar,
          .a = packed(m, n),
          .h = packed(m, n),
          .tau_stride = std::min(m, n),
          .full_range = problem.full_range,
          .rows = problem.rows,
          .complex = problem.complex};
}

// Of a geqrf's result.
Problem product(const Problem& geqrf, Operation operation, int64_t columns, const Storage& storage) {
  Problem part = geqrf;
  part.operation = operation;
  part.pivoting = false;
  part.n = columns;
  part.reflectors = std::min(geqrf.m, geqrf.n);
  part.a = geqrf.h;
  part.h = storage;
  if (operation == Operation::kOrmqr) part.c = storage;
  return part;
}

bool q_holds_h(const Problem& qr) { return qr.n > 0 && qr.q_columns() >= qr.n; }

Argument temporary(Sequence& sequence, const Problem& problem, int64_t elements) {
  return sequence.temporary(elements * Element(problem).parts);
}

// A factorisation in the workspace, and the right-hand sides that go with it.
struct System {
  System(Sequence& sequence, const Problem& geqrf, int64_t right_hand_sides)
      : factored(geqrf),
        sides(right_hand_sides),
        h(temporary(sequence, geqrf, geqrf.m * geqrf.n)),
        tau(temporary(sequence, geqrf, geqrf.tau_stride)),
        y(temporary(sequence, geqrf, geqrf.m * sides)) {}

  void multiply(Sequence& sequence, const PartPlanner& plan, bool adjoint) const {
    Problem ormqr = product(factored, Operation::kOrmqr, sides, packed(factored.m, sides));
    ormqr.transpose = adjoint;
    sequence.add(plan(ormqr),
                 {{Kind::kInput, h}, {Kind::kTau, tau}, {Kind::kOperand, y}, {Kind::kOutput, y}});
  }

  // For the kernels that read R, and solve in place.
  Problem triangle(const Problem& whole) const {
    Problem part = factored;
    part.h = packed(factored.m, sides);
    part.right_hand_sides = sides;
    part.status_stride = whole.status_stride;
    return part;
  }

  Problem factored;
  int64_t sides;
  Argument h, tau, y;
};

}  // namespace

Problem first_part(const Problem& problem) {
  if (problem.operation != Operation::kQr && problem.operation != Operation::kLeastSquares) return problem;
  const bool turns =
      problem.operation == Operation::kLeastSquares && problem.m < problem.n && !problem.pivoting;
  Problem geqrf =
      turns ? packed_geqrf(problem, problem.n, problem.m) : packed_geqrf(problem, problem.m, problem.n);
  geqrf.pivoting = problem.pivoting;
  if (problem.operation == Operation::kQr) {
    geqrf.a = problem.a;
    if (q_holds_h(problem)) geqrf.h = problem.h;
  }
  return geqrf;
}

Schedule qr_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                     const PartPlanner& plan) {
  const Problem geqrf = first_part(problem);
  Sequence sequence(problem);
  const Argument h =
      q_holds_h(problem) ? Argument{Kind::kOutput} : temporary(sequence, problem, problem.m * problem.n);
  const Argument tau = temporary(sequence, problem, geqrf.tau_stride);
  sequence.add(factor, {{Kind::kOutput, h}, {Kind::kTau, tau}});
  const Argument signs = sequence.temporary(geqrf.tau_stride);
  sequence.add(copy_r_schedule(problem, gpu, geqrf.h), {{Kind::kInput, h}, {Kind::kTau, signs}});
  sequence.add(plan(product(geqrf, Operation::kOrgqr, problem.q_columns(), problem.h)),
               {{Kind::kInput, h}, {Kind::kTau, tau}});
  if (problem.positive) sequence.add(sign_q_schedule(problem, gpu), {{Kind::kTau, signs}});
  return sequence.finish();
}

Schedule least_squares_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                                const PartPlanner& plan) {
  const int64_t sides = problem.right_hand_sides;
  Sequence sequence(problem);
  System system(sequence, first_part(problem), sides);
  const Argument factors = sequence.temporary(sides + 1);
  const Argument pivots = sequence.temporary(problem.pivoting ? problem.n : 0);
  const auto factor_by = [&](const Schedule& schedule) {
    sequence.add(schedule, {{Kind::kInput, system.h},
                            {Kind::kOutput, system.h},
                            {Kind::kTau, system.tau},
                            {Kind::kPivots, pivots},
                            {Kind::kLeading, {Kind::kInteger}}});
  };

  sequence.add(scale_system_schedule(problem, gpu, system.factored),
               {{Kind::kOutput, system.h}, {Kind::kR, system.y}, {Kind::kTau, factors}});
  factor_by(factor);
  sequence.add(
      problem.pivoting ? rank_schedule(problem, gpu) : status_schedule(system.triangle(problem), gpu),
      {{Kind::kInput, system.h}});
  if (sides == 0) return sequence.finish();

  if (system.factored.m == problem.m) system.multiply(sequence, plan, true);
  if (problem.pivoting) {
    const System cut(sequence, packed_geqrf(problem, problem.n, std::min(problem.m, problem.n)), sides);
    sequence.add(
        cut_to_rank_schedule(problem, gpu),
        {{Kind::kInput, system.h}, {Kind::kOperand, system.y}, {Kind::kOutput, cut.h}, {Kind::kR, cut.y}});
    system = cut;
    factor_by(plan(system.factored));
  }
  const bool is_wide = problem.pivoting || problem.m < problem.n;
  if (system.factored.n > 0) {
    sequence.add(triangular_solve_schedule(system.triangle(problem), gpu,
                                           {.adjoint = is_wide, .to_rank = problem.pivoting}),
                 {{Kind::kInput, system.h}, {Kind::kOperand, system.y}, {Kind::kOutput, system.y}});
  }
  if (is_wide) system.multiply(sequence, plan, false);
  sequence.add(restore_schedule(problem, gpu, system.factored.m),
               {{Kind::kInput, system.y}, {Kind::kTau, factors}, {Kind::kPivots, pivots}});
  return sequence.finish();
}

}  // namespace qrjit::templates::general
