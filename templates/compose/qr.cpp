// Where a template has no qr of its own, qr is geqrf and orgqr, with H kept wherever it costs the fewest
// passes over memory:
//   - in R if that has A's shape, which then only needs its lower part cleared;
//   - otherwise in Q, which is formed over it once R has been copied out;
//   - in the workspace if there is no Q.

#include "templates/compose/compositions.h"
#include "templates/compose/entrywise.h"
#include "templates/compose/sequence.h"
#include "templates/size_class.h"

namespace qrjit::templates {
namespace {

using Kind = Argument::Kind;

Kind home_of_h(const Problem& problem) {
  if (problem.r_rows() == problem.m) return Kind::kR;
  return problem.mode == QrMode::kR ? Kind::kWorkspace : Kind::kOutput;
}

}  // namespace

Problem geqrf_of_qr(const Problem& problem) {
  const Kind home = home_of_h(problem);
  return {.batch = problem.batch,
          .m = problem.m,
          .n = problem.n,
          .scalar = problem.scalar,
          .a = problem.a,
          .h = home == Kind::kR        ? problem.r
               : home == Kind::kOutput ? problem.h
                                       : packed(problem.m, problem.n),
          .tau_stride = std::min(problem.m, problem.n),
          .full_range = problem.full_range,
          .rows = problem.rows,
          .size_class = problem.size_class};
}

Problem orgqr_of_qr(const Problem& problem) {
  Problem orgqr = geqrf_of_qr(problem);
  orgqr.operation = Operation::kOrgqr;
  orgqr.n = problem.q_columns();
  orgqr.reflectors = std::min(problem.m, problem.n);
  orgqr.a = orgqr.h;
  orgqr.h = problem.h;
  if (orgqr.size_class) orgqr.size_class->columns = largest_of_class(problem).q_columns();
  return orgqr;
}

Schedule compose_qr(const Problem& problem, const Gpu& gpu, const Schedule& factor, const Planner& plan) {
  const Kind home = home_of_h(problem);
  Sequence sequence(problem);
  const Argument h = home == Kind::kWorkspace ? sequence.temporary(problem.m * problem.n) : Argument{home};
  const int64_t reflectors = std::min(problem.m, problem.n);
  const Argument tau = sequence.temporary(reflectors);
  const int64_t signs = problem.positive ? reflectors : 0;
  const Argument diagonal = sequence.temporary(signs);
  const auto make_r = [&] {
    const Entrywise pass{.rows = problem.r_rows(),
                         .columns = problem.n,
                         .to = problem.r,
                         .source = home == Kind::kR ? Entrywise::Source::kItself : Entrywise::Source::kInput,
                         .from = geqrf_of_qr(problem).h,
                         .upper_only = true,
                         .flip = problem.positive ? Entrywise::Flip::kRows : Entrywise::Flip::kNothing,
                         .signs = signs};
    sequence.add(entrywise_schedule(problem, gpu, pass),
                 {{Kind::kInput, h}, {Kind::kOutput, {Kind::kR}}, {Kind::kTau, diagonal}});
  };

  sequence.add(factor,
               {{Kind::kInput, {Kind::kInput}}, {Kind::kOutput, h}, {Kind::kTau, tau}, {Kind::kR, diagonal}});
  if (home != Kind::kR) make_r();
  if (problem.mode != QrMode::kR) {
    sequence.add(
        plan(orgqr_of_qr(problem)),
        {{Kind::kInput, h}, {Kind::kOutput, {Kind::kOutput}}, {Kind::kTau, tau}, {Kind::kR, diagonal}});
  }
  if (home == Kind::kR) make_r();
  return sequence.finish();
}

Schedule with_room_for_signs(const Problem& problem, const Planner& make) {
  if (!problem.positive) return make(problem);
  Problem part = problem;
  part.tau_stride = std::min(problem.m, problem.n);
  Sequence sequence(problem);
  sequence.add(make(part), {{Kind::kTau, sequence.temporary(part.tau_stride)}});
  return sequence.finish();
}

Schedule compose_positive_qr(const Problem& problem, const Gpu& gpu, const Schedule& plain) {
  const int64_t signs = std::min(problem.m, problem.n);
  Sequence sequence(problem);
  const Argument diagonal = sequence.temporary(signs);
  const auto rewrite = [&](const Entrywise& pass, const Argument& to) {
    sequence.add(entrywise_schedule(problem, gpu, pass),
                 {{Kind::kInput, {Kind::kR}}, {Kind::kOutput, to}, {Kind::kTau, diagonal}});
  };
  sequence.add(plain, {{Kind::kInput, {Kind::kInput}},
                       {Kind::kOutput, {Kind::kOutput}},
                       {Kind::kTau, {Kind::kTau}},
                       {Kind::kR, {Kind::kR}}});
  // In either order, the diagonal is a column with a stride of one more than the leading dimension.
  rewrite({.rows = signs,
           .columns = 1,
           .to = packed(signs, 1),
           .source = Entrywise::Source::kInput,
           .from = {Order::kRowMajor, problem.r.ld + 1, problem.r.batch_stride}},
          diagonal);
  rewrite({.rows = signs,
           .columns = problem.n,
           .to = problem.r,
           .upper_only = true,
           .flip = Entrywise::Flip::kRows,
           .signs = signs},
          {Kind::kR});
  if (problem.mode != QrMode::kR) {
    rewrite({.rows = problem.m,
             .columns = signs,
             .to = problem.h,
             .flip = Entrywise::Flip::kColumns,
             .signs = signs},
            {Kind::kOutput});
  }
  return sequence.finish();
}

}  // namespace qrjit::templates
