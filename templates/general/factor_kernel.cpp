// geqrf and geqp3, a reflector at a time. A block holds a strip of columns from start to end, in registers
// (held_factor.cpp) or in memory (stored_factor.cpp).
//
// Without pivoting it is left-looking. A block applies the reflectors of the strips on its left as they
// appear in H, then makes its own, and stores them. Blocks draw the strips in order, so one is enough to
// finish.
//
// With pivoting, the strips of a matrix are a team that goes through the steps together. They agree on a
// column, whose owner stores its reflector in H at once for the others to apply.

#include "templates/general/factor.h"
#include "templates/general/kernels.h"

namespace qrjit::templates::general {

FactorOperands::FactorOperands(Signature& signature, const Problem& problem)
    : a(signature, "a", Element(problem), Kind::kInput, problem.a, problem.m == 0),
      h(signature, "h", Element(problem), Kind::kOutput, problem.h, problem.m == 0),
      tau(signature, "tau", Element(problem), Kind::kTau, vectors(problem.tau_stride), problem.m == 0),
      pivots(Batch::integers(signature, "pivots", Kind::kPivots, problem.n)),
      leading(Batch::integers(signature, "leading", Kind::kLeading, problem.n)) {}

FactorParameters::FactorParameters(Signature& signature, const Problem& problem, const Geometry& geometry)
    : FactorOperands(signature, problem),
      strip(signature, problem, geometry),
      offers(signature.pointer("offers", Type::kI32,
                               {Kind::kWorkspace, extra_offset_bytes(problem, geometry)})) {}

StripTask::StripTask(Kernel& k, const FactorParameters& p, const Value& matrix, const Value& strip)
    : k_(k),
      p_(p),
      matrix_(matrix),
      strip_(strip.to(Type::kI32)),
      first_(strip_ * p.strip.width),
      slots_(min(p.strip.width, p.strip.n - first_)),
      steps_(min(p.strip.m, p.strip.n)),
      result_{p.h.of(matrix), p.tau.of(matrix).column(0)},
      published_(p.strip.counters(matrix)) {}

void for_each_strip(Kernel& k, const FactorParameters& p, bool pivoting,
                    const std::function<void(const Value& matrix, const Value& strip)>& work) {
  p.strip.for_each_task(k, pivoting ? Value(false) : p.strip.strips > 1, [&](const Value& task) {
    pivoting ? work(task / p.strip.strips, task % p.strip.strips)
             : work(task % p.strip.batch, task / p.strip.batch);
  });
}

Schedule factor_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const Definition definition = [=](Signature& signature) {
    return [=, p = FactorParameters(signature, problem, geometry)](Kernel& k) {
      (geometry.held ? factor_held : factor_stored)(k, geometry, p, problem.pivoting);
    };
  };
  const int64_t offer_bytes = geometry.held ? held_offer_bytes(geometry.element) : stored_offer_bytes();
  Schedule schedule =
      strip_schedule(problem.pivoting ? "geqp3" : "geqrf", problem, gpu, geometry, definition,
                     geometry.cooperative ? problem.batch * geometry.strips * offer_bytes : 0);
  if (geometry.held)
    schedule.zeroed_bytes = schedule.workspace_bytes = round_up(schedule.workspace_bytes, 256);
  return schedule;
}

}  // namespace qrjit::templates::general
