#include "templates/pieces/crew_batch.h"

#include "codegen/primitives/overlap.h"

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

Schedule crew_schedule(const Problem& problem, KernelSource kernel, int lanes,
                       const std::function<void(Kernel&, const CrewMatrices&)>& body) {
  const int crews = kernel.threads / lanes;
  kernel.body = [=](Kernel& k) {
    const Parameters parameters(Signature(k), problem, 0, 0);
    if (has_clusters(k.isa())) wait_for_previous_kernel(k);
    body(k, parameters.of(crews > 1 ? k.block() * crews + k.thread() / lanes : k.block()));
  };
  Schedule schedule;
  for (int64_t first = 0; first < problem.batch; first += kMatricesPerLaunch) {
    const int64_t count = std::min(kMatricesPerLaunch, problem.batch - first);
    Launch& launch =
        schedule.launches.emplace_back(Launch{.blocks = static_cast<uint32_t>(ceil_div(count, crews)),
                                              .overlaps_previous = has_clusters(kernel.isa)});
    [[maybe_unused]] const Parameters parameters(Signature(launch.arguments), problem, first, count);
  }
  schedule.kernels.push_back(std::move(kernel));
  return schedule;
}

}  // namespace qrjit::templates
