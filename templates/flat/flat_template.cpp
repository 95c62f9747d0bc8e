// The flat kernel's parameter:
//   lanes  Threads that share one matrix.

#include <cmath>

#include "templates/flat/kernel.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

constexpr int64_t kMaxRows = 8;
// The registers template is for shorter rows.
constexpr int64_t kMinColumns = 33;
constexpr int64_t kMaxColumns = int64_t{1} << 26;

std::vector<Config> configs(const Problem& problem, const Gpu& /*gpu*/) {
  if (problem.operation != Operation::kGeqrf || problem.m > kMaxRows || problem.n < kMinColumns ||
      problem.n > kMaxColumns) {
    return {};
  }
  std::vector<Config> configs;
  for (const int lanes : {8, 32, FlatGeometry::kThreads}) {
    if (lanes < problem.n) configs.push_back({"flat", {{"lanes", lanes}}});
  }
  return configs;
}

// A lane's turns set the time of a few matrices. Many are bound by memory, which short runs of a row use less
// well, or by the leading squares. The constants are fitted to an H100.
double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const FlatGeometry geometry(problem, config);
  const double words = size_bytes(geometry.element) / 4.0;
  const auto turns =
      static_cast<double>(ceil_div(problem.n - geometry.rows, geometry.lanes * geometry.columns_per_turn));
  const auto blocks = static_cast<double>(ceil_div(problem.batch, FlatGeometry::kThreads / geometry.lanes));
  const double squares = std::ceil(blocks / gpu.sm_count) * words * geometry.rows * geometry.rows * 0.012;
  const double memory = 8 * words * static_cast<double>(problem.batch * problem.m * problem.n) / 2.7e6 *
                        (geometry.lanes < 32 ? 1.25 : 1);
  return 2.3 + std::hypot(0.14 * words * geometry.rows + std::hypot(squares, 0.8 * turns), memory);
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const FlatGeometry geometry(problem, config);
  return crew_schedule(
      problem, gpu.isa,
      {.template_name = "flat",
       .variant = std::to_string(geometry.rows) + "x" + std::to_string(geometry.columns_per_turn),
       .lanes = geometry.lanes,
       .threads = FlatGeometry::kThreads,
       .body = [=](Kernel& k, const CrewMatrices& mine) { factor_flat(k, geometry, mine); }});
}

}  // namespace

Template flat_template() { return {"flat", configs, estimate, schedule, nullptr, true}; }

}  // namespace qrjit::templates
