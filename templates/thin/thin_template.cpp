// The thin kernel's parameter:
//   lanes  Threads that hold one matrix.

#include <cmath>

#include "codegen/groups/crew.h"
#include "templates/template.h"
#include "templates/thin/kernel.h"

namespace qrjit::templates {
namespace {

// The registers template is for shorter columns.
constexpr int64_t kMinRows = 33;
constexpr int64_t kMaxRows = int64_t{1} << 26;
// With more, the blocked template needs fewer passes over memory.
constexpr int kMaxFarColumns = 4;
// Where a crew could be larger.
constexpr int kMaxRowsPerLane = 16;
constexpr int kMaxConfigs = 3;

// A lane's first row must be able to be any pivot's.
std::vector<Config> configs(const Problem& problem, const Gpu& /*gpu*/) {
  if (problem.operation != Operation::kGeqrf || problem.n > ThinGeometry::kMaxColumns ||
      problem.m < kMinRows || problem.m > kMaxRows) {
    return {};
  }
  std::vector<Config> configs;
  for (int lanes = ThinGeometry::kMaxColumns; lanes <= ThinGeometry::kMaxLanes && lanes < problem.m;
       lanes *= 2) {
    const Config config{"thin", {{"lanes", lanes}}};
    const ThinGeometry geometry(problem, config);
    const bool suits = lanes == ThinGeometry::kMaxLanes
                           ? !geometry.has_far_rows || problem.n <= kMaxFarColumns
                           : !geometry.has_far_rows && geometry.rows_per_lane <= kMaxRowsPerLane;
    if (suits && configs.size() < kMaxConfigs) configs.push_back(config);
  }
  return configs;
}

// A lane's work sets the time of a few matrices, and all the warps' work or memory that of many. The
// constants are fitted to an H100.
double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const ThinGeometry geometry(problem, config);
  const double n = geometry.columns;
  const double words = n * size_bytes(geometry.element) / 4;  // Of a row.
  const double rows = static_cast<double>(problem.m) / geometry.lanes;
  // A read and a write count as one pass.
  const double passes = geometry.has_far_rows ? (n + 3) / 2 : 1;
  const double work = words * (rows * (geometry.has_far_rows ? passes : 1 + 0.14 * n) + 4);
  const auto blocks = static_cast<double>(ceil_div(problem.batch, geometry.threads() / geometry.lanes));
  const double arithmetic = std::ceil(blocks / gpu.sm_count) * geometry.threads() * work * 1e-4;
  const double bytes = 4 * words * static_cast<double>(problem.m);
  const bool is_cached = bytes * static_cast<double>(std::min<int64_t>(problem.batch, gpu.sm_count)) <
                         0.6 * static_cast<double>(gpu.l2_bytes);
  const double memory = (is_cached ? 1 : passes) * 2 * bytes * static_cast<double>(problem.batch) / 3.2e6;
  return 2.3 + 0.13 * words + 0.009 * work + std::hypot(arithmetic, memory);
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const ThinGeometry geometry(problem, config);
  return crew_schedule(
      problem, gpu.isa,
      {.template_name = "thin",
       .variant = std::to_string(geometry.rows_per_lane) + "x" + std::to_string(geometry.columns) +
                  (geometry.has_far_rows ? "_far" : ""),
       .lanes = geometry.lanes,
       .threads = geometry.threads(),
       .smem_bytes = geometry.lanes > 32 ? Crew::smem_bytes(geometry.lanes, geometry.sum_bytes()) : 0,
       .body = [=](Kernel& k, const CrewMatrices& mine) { factor_thin(k, problem, geometry, mine); }});
}

std::optional<Schedule> qr_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (problem.mode == QrMode::kComplete) return std::nullopt;
  if (problem.mode != QrMode::kR && ThinGeometry(problem, config).has_far_rows) return std::nullopt;
  return schedule(problem, gpu, config);
}

}  // namespace

Template thin_template() { return {"thin", configs, estimate, schedule, qr_schedule, true}; }

}  // namespace qrjit::templates
