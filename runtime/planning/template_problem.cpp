// Between the public problem and the templates' own.
#include "runtime/base/errors.h"
#include "runtime/planning/problem.h"
#include "templates/catalog.h"

namespace qrjit::runtime {

static_assert(static_cast<int>(Operation::kLeastSquares) ==
                  static_cast<int>(templates::Operation::kLeastSquares) &&
              static_cast<int>(QrMode::kR) == static_cast<int>(templates::QrMode::kR));

Range effective_range(const Problem& problem, Range range) {
  if (range < Range::kDefault || range > Range::kFull) {
    throw invalid_argument("unknown range " + std::to_string(static_cast<int>(range)));
  }
  const bool may_use_halves =
      problem.operation == Operation::kLeastSquares ? !needs_general(problem) : !problem.pivoting;
  if (real_scalar(problem.scalar) != Scalar::kF32 || !may_use_halves) return Range::kFull;
  if (range != Range::kDefault) return range;
  return problem.operation == Operation::kGeqrf || problem.operation == Operation::kQr ? Range::kColumn
                                                                                       : Range::kFull;
}

templates::Problem template_problem(const Problem& problem, Range range, bool listed) {
  // C Q is the conjugate transpose of Q'C', and a transpose is the same memory in the other order.
  const bool on_right = problem.side == Side::kRight;
  const auto stride = [&](int64_t own) { return listed || own == kPointerArray ? templates::kByTable : own; };
  const auto storage = [&](const Layout& layout, bool transposed = false) {
    const bool by_rows = (layout.order == Order::kRowMajor) != transposed;
    if (layout.ld == kPacked) return templates::Storage{};  // The operation has no use for it.
    return templates::Storage{by_rows ? templates::Order::kRowMajor : templates::Order::kColumnMajor,
                              layout.ld, stride(layout.batch_stride)};
  };
  const bool has_row_limit =
      (problem.operation == Operation::kGeqrf || problem.operation == Operation::kQr) && !problem.pivoting;
  return {.batch = problem.batch,
          .m = on_right ? problem.n : problem.m,
          .n = on_right ? problem.m : problem.n,
          .scalar =
              real_scalar(problem.scalar) == Scalar::kF64 ? templates::Scalar::kF64 : templates::Scalar::kF32,
          .a = storage(problem.input),
          .h = storage(problem.output, on_right),
          .tau_stride = problem.tau_stride == kPacked ? 0 : stride(problem.tau_stride),
          .operation = static_cast<templates::Operation>(problem.operation),
          .reflectors = takes_reflectors(problem) ? problem.k : 0,
          .c = storage(problem.operand, on_right),
          .transpose = problem.transpose != on_right,
          .full_range =
              effective_range(problem, range) == Range::kFull && real_scalar(problem.scalar) == Scalar::kF32,
          .rows = has_row_limit && range != Range::kColumn ? templates::Rows::kGuarded
                                                           : templates::Rows::kUnguarded,
          .mode = static_cast<templates::QrMode>(problem.mode),
          .positive = problem.positive,
          .r = storage(problem.r),
          .right_hand_sides = problem.operation == Operation::kLeastSquares ? problem.k : 0,
          .status_stride = stride(1),
          .complex = is_complex(problem.scalar),
          .conjugated = on_right,
          .pivoting = problem.pivoting};
}

Problem configured_part(const Problem& problem) {
  if (has_pointer_arrays(problem)) return configured_part(without_pointer_arrays(problem));
  if (problem.operation == Operation::kGeqrf || takes_reflectors(problem) || needs_general(problem))
    return problem;
  const templates::Storage h = templates::configured_part(template_problem(problem)).h;
  return resolve({.batch = problem.batch,
                  .m = problem.m,
                  .n = problem.n,
                  .scalar = problem.scalar,
                  .input = problem.input,
                  .output = {h.order == templates::Order::kRowMajor ? Order::kRowMajor : Order::kColumnMajor,
                             h.ld, h.batch_stride}});
}

}  // namespace qrjit::runtime
