#include "templates/general/qr_passes.h"

#include "templates/general/passes.h"

namespace qrjit::templates::general {
namespace {

Batch signs_of(Signature& signature, const Problem& problem) {
  return {signature, "signs", Element(problem).part, 1, Kind::kTau, vectors(std::min(problem.m, problem.n)),
          false};
}

}  // namespace

Schedule sign_q_schedule(const Problem& problem, const Gpu& gpu) {
  const int64_t columns = std::min(problem.q_columns(), problem.n);
  return entrywise_schedule("sign_q", problem, gpu, problem.m, columns, [=](Signature& signature) {
    return [qs = Batch(signature, "q", Element(problem), Kind::kOutput, problem.h),
            signs = signs_of(signature, problem)](Kernel&, const Value& matrix, const Value& row,
                                                  const Value& column) {
      const Matrix q = qs.of(matrix);
      q.store(row, column, q.load(row, column) * (signs.of(matrix).start + column).load());
    };
  });
}

Schedule copy_r_schedule(const Problem& problem, const Gpu& gpu, const Storage& h) {
  const Element element(problem);
  return entrywise_schedule("copy_r", problem, gpu, problem.r_rows(), problem.n, [=](Signature& signature) {
    return [=, from = Batch(signature, "h", element, Kind::kInput, h),
            to = Batch(signature, "r", element, Kind::kR, problem.r), signs = signs_of(signature, problem),
            positive = signature.integer("positive", problem.positive ? 1 : 0)](
               Kernel& k, const Value& matrix, const Value& row, const Value& column) {
      const Matrix r = to.of(matrix);
      const auto copy = [&] {
        const Matrix factored = from.of(matrix);
        const Value flips = (positive != 0) & (factored.load(row, row).real() < 0);
        const Value sign = where(flips, k.constant(element.part, -1), 1);
        r.store(row, column, factored.load(row, column) * sign);
        store_if((positive != 0) & (row == column), signs.of(matrix).start + row, {sign});
      };
      k.if_else(row <= column, copy, [&] { r.store(row, column, element.number(k, 0)); });
    };
  });
}

}  // namespace qrjit::templates::general
