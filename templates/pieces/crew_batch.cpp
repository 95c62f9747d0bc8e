#include "templates/pieces/crew_batch.h"

#include "codegen/primitives/overlap.h"
#include "templates/pieces/matrix_view.h"

namespace qrjit::templates {
namespace {

using Kind = Argument::Kind;

constexpr int64_t kMatricesPerLaunch = int64_t{1} << 30;

struct Parameters {
  Parameters(Signature s, const Problem& problem, int64_t first, int64_t count)
      : batch(s.integer("batch", count)), m(s.integer("m", problem.m)), n(s.integer("n", problem.n)) {
    const Type element = value_type(problem.scalar);
    a = s.matrices("a", element, Kind::kInput, problem.a, first);
    h = s.matrices("h", element, Kind::kOutput, problem.h, first);
    if (problem.operation == Operation::kQr) {
      r = s.matrices("r", element, Kind::kR, problem.r, first);
    } else {
      tau = s.vectors("tau", element, Kind::kTau, problem.tau_stride, first);
    }
  }

  CrewMatrices of(const Value& number) const {
    const Value matrix = min(number, batch - 1);
    const Value rows = where(number < batch, m, 0);
    if (r) return {a.of(matrix, rows, n), h.of(matrix, rows, min(m, n)), r->of(matrix, min(rows, n), n), {}};
    return {a.of(matrix, rows, n), h.of(matrix, rows, n), {}, tau->of(matrix)};
  }

  Value batch, m, n;
  MatrixBatch a, h;
  std::optional<MatrixBatch> r;
  std::optional<BatchStart> tau;
};

}  // namespace

void CrewMatrices::store_tau(const Value& is_writer, int j, const Value& value) const {
  store_if(is_writer & (j < min(a.size[kRows], a.size[kColumns])), taus.value() + j, {value});
}

Schedule crew_schedule(const Problem& problem, Isa isa, const CrewKernel& kernel) {
  const int crews = kernel.threads / kernel.lanes;
  const auto body = [=](Kernel& k) {
    const Parameters parameters(Signature(k), problem, 0, 0);
    if (has_clusters(isa)) wait_for_previous_kernel(k);
    kernel.body(k, parameters.of(crews > 1 ? k.block() * crews + k.thread() / kernel.lanes : k.block()));
  };
  Problem named = problem;
  named.full_range = false;
  Schedule schedule;
  schedule.kernels.push_back({.name = kernel_name(kernel.template_name, named, Sizes::kAny) + "_l" +
                                      std::to_string(kernel.lanes) + "_" + kernel.variant,
                              .isa = isa,
                              .threads = kernel.threads,
                              .smem_bytes = kernel.smem_bytes,
                              .body = body});
  for (int64_t first = 0; first < problem.batch; first += kMatricesPerLaunch) {
    const int64_t count = std::min(kMatricesPerLaunch, problem.batch - first);
    Launch& launch = schedule.launches.emplace_back(Launch{
        .blocks = static_cast<uint32_t>(ceil_div(count, crews)), .overlaps_previous = has_clusters(isa)});
    [[maybe_unused]] const Parameters parameters(Signature(launch.arguments), problem, first, count);
  }
  return schedule;
}

}  // namespace qrjit::templates
