// A = QR, then R X = Q'B. The work is done in place on scaled copies in the workspace, so A and B are left
// as they were, and B has been read before X is written.

#include "templates/compose/compositions.h"
#include "templates/compose/scaled_copy.h"
#include "templates/compose/sequence.h"
#include "templates/compose/triangular_solve.h"
#include "templates/size_class.h"

namespace qrjit::templates {

Problem geqrf_of_least_squares(const Problem& problem) {
  return {.batch = problem.batch,
          .m = problem.m,
          .n = problem.n,
          .scalar = problem.scalar,
          .a = packed(problem.m, problem.n),
          .h = packed(problem.m, problem.n),
          .tau_stride = problem.n,
          .full_range = problem.full_range,
          .size_class = problem.size_class};
}

Schedule compose_least_squares(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                               const Planner& plan) {
  using Kind = Argument::Kind;
  Sequence sequence(problem);
  const Argument h = sequence.temporary(problem.m * problem.n);
  const Argument tau = sequence.temporary(problem.n);
  const Argument y = sequence.temporary(problem.m * problem.right_hand_sides);
  const Argument exponents = sequence.temporary(problem.n + problem.right_hand_sides);
  sequence.add(scaled_copy_schedule(problem, gpu), {{Kind::kInput, {Kind::kInput}},
                                                    {Kind::kOutput, h},
                                                    {Kind::kOperand, {Kind::kOperand}},
                                                    {Kind::kR, y},
                                                    {Kind::kTau, exponents}});
  sequence.add(factor, {{Kind::kInput, h}, {Kind::kOutput, h}, {Kind::kTau, tau}});
  sequence.add(status_schedule(problem, gpu), {{Kind::kInput, h}, {Kind::kStatus, {Kind::kStatus}}});
  if (problem.right_hand_sides == 0) return sequence.finish();

  Problem ormqr = geqrf_of_least_squares(problem);
  ormqr.operation = Operation::kOrmqr;
  ormqr.transpose = true;
  ormqr.reflectors = problem.n;
  ormqr.n = problem.right_hand_sides;
  if (ormqr.size_class) ormqr.size_class->columns = class_size(ormqr.n);
  ormqr.c = ormqr.h = packed(problem.m, problem.right_hand_sides);
  sequence.add(plan(ormqr), {{Kind::kInput, h}, {Kind::kTau, tau}, {Kind::kOperand, y}, {Kind::kOutput, y}});
  sequence.add(
      triangular_solve_schedule(problem, gpu, {.scales = true}),
      {{Kind::kInput, h}, {Kind::kOperand, y}, {Kind::kTau, exponents}, {Kind::kOutput, {Kind::kOutput}}});
  return sequence.finish();
}

}  // namespace qrjit::templates
