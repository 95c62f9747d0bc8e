// Large unpivoted matrices want block reflectors on the tensor cores, which the blocked template has.

#include "templates/compose/row_guard.h"
#include "templates/compose/sequence.h"
#include "templates/general/kernels.h"
#include "templates/general/passes.h"
#include "templates/template.h"

namespace qrjit::templates::general {
namespace {

constexpr double kCopyMicroseconds = 3;
constexpr double kBytesPerMicrosecond = 2.2e6;

// Which operands are copied on the way.
struct Copies {
  explicit Copies(const Problem& problem)
      : is_ormqr(problem.operation == Operation::kOrmqr),
        a(problem.complex && problem.a.order == Order::kRowMajor),
        c(problem.complex && is_ormqr && (problem.c.order == Order::kRowMajor || problem.conjugated)),
        h_is_turned(problem.complex && problem.h.order == Order::kRowMajor),
        h(h_is_turned || (problem.complex && problem.conjugated)),
        a_columns(takes_reflectors(problem) ? problem.reflectors : problem.n) {}

  bool is_ormqr, a, c, h_is_turned, h;
  int64_t a_columns;
};

// A copy of the input goes where the result will be, and is overwritten.
Problem between_copies(const Problem& problem) {
  const Copies copies(problem);
  Problem inner = problem;
  if (copies.h_is_turned) inner.h = packed(problem.m, problem.n);
  if (copies.a) inner.a = copies.is_ormqr ? packed(problem.m, problem.reflectors) : inner.h;
  if (copies.c) inner.c = inner.h;
  return inner;
}

}  // namespace

std::vector<Config> blocked_configs(const Problem& problem, const Gpu& gpu) {
  if (problem.pivoting || problem.n == 0 || reflector_count(problem) == 0) return {};
  std::vector<Config> configs = blocked_template().configs(between_copies(problem), gpu);
  for (Config& config : configs) config.name = "general";
  return configs;
}

double blocked_estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Copies copies(problem);
  const auto copy = [&](bool is_made, int64_t columns) {
    const auto bytes =
        static_cast<double>(2 * problem.batch * problem.m * columns * Element(problem).bytes());
    return is_made ? kCopyMicroseconds + bytes / kBytesPerMicrosecond : 0;
  };
  return blocked_template().estimate_microseconds(between_copies(problem), gpu, config) +
         copy(copies.a, copies.a_columns) + copy(copies.c, problem.n) + copy(copies.h, problem.n);
}

Schedule blocked_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Copies copies(problem);
  const Problem inner = between_copies(problem);
  Sequence sequence(problem);
  const auto temporary = [&](int64_t columns) { return sequence.temporary(2 * problem.m * columns); };
  const Argument h = copies.h_is_turned ? temporary(problem.n) : Argument{Kind::kOutput};
  Sequence::Bindings bindings = {{Kind::kOutput, h}};
  if (copies.a) {
    bindings[Kind::kInput] = copies.is_ormqr ? temporary(problem.reflectors) : h;
    sequence.add(copy_schedule(problem, gpu, copies.a_columns, problem.a, inner.a, false),
                 {{Kind::kOutput, bindings[Kind::kInput]}});
  }
  if (copies.c) {
    bindings[Kind::kOperand] = h;
    sequence.add(copy_schedule(problem, gpu, problem.n, problem.c, inner.c, problem.conjugated),
                 {{Kind::kInput, {Kind::kOperand}}, {Kind::kOutput, h}});
  }
  sequence.add(
      guard_rows(inner, [&](const Problem& part) { return blocked_template().schedule(part, gpu, config); }),
      bindings);
  if (copies.h) {
    sequence.add(copy_schedule(problem, gpu, problem.n, inner.h, problem.h, problem.conjugated),
                 {{Kind::kInput, h}});
  }
  return sequence.finish();
}

}  // namespace qrjit::templates::general
