// The thin kernel's parameter:
//   lanes  Threads that hold one matrix.

#include <cmath>

#include "codegen/groups/crew.h"
#include "templates/pieces/matrix_view.h"
#include "templates/template.h"
#include "templates/thin/kernel.h"

namespace qrjit::templates {
namespace {

// The registers template is for shorter columns.
constexpr int64_t kMinRows = 33;
constexpr int kMaxLanes = 512;
constexpr int kMaxHeldWords = 64;
constexpr int kMaxRowsPerLane = 16;
constexpr int kMaxConfigs = 3;
constexpr int64_t kMatricesPerLaunch = int64_t{1} << 30;

// A lane's first row must be able to be any pivot's.
std::vector<Config> configs(const Problem& problem, const Gpu& /*gpu*/) {
  if (problem.operation != Operation::kGeqrf || problem.n > ThinGeometry::kMaxColumns ||
      problem.m < kMinRows || problem.m > int64_t{kMaxLanes} * kMaxRowsPerLane) {
    return {};
  }
  std::vector<Config> configs;
  for (int lanes = ThinGeometry::kMaxColumns; lanes <= kMaxLanes && lanes < problem.m; lanes *= 2) {
    const Config config{"thin", {{"lanes", lanes}}};
    const ThinGeometry geometry(problem, config);
    if (geometry.held_words() <= kMaxHeldWords && geometry.rows_per_lane <= kMaxRowsPerLane &&
        configs.size() < kMaxConfigs)
      configs.push_back(config);
  }
  return configs;
}

// The chain of steps, the warps' instructions and memory, counted from the code and not fitted.
double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  constexpr double kMicrosecondsPerInstruction = 0.00018;  // Of any of an SM's warps.
  constexpr double kBytesPerMicrosecond = 2.7e6;
  const ThinGeometry geometry(problem, config);
  const double words = size_bytes(geometry.element) / 4.0;
  const double n = geometry.columns;
  const double instructions = geometry.held_words() * (12 + 1.5 * n) + words * n * (80 + 10 * n);
  const auto blocks = static_cast<double>(ceil_div(problem.batch, geometry.crews()));
  const double arithmetic =
      std::ceil(blocks / gpu.sm_count) * geometry.threads() / 32 * instructions * kMicrosecondsPerInstruction;
  const double memory =
      8 * words * static_cast<double>(problem.batch * problem.m * problem.n) / kBytesPerMicrosecond;
  return 3.5 + (geometry.lanes > 32 ? 0.4 : 0.3) * n * words + std::hypot(arithmetic, memory);
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const ThinGeometry geometry(problem, config);
  Problem named = problem;
  named.full_range = false;
  Schedule schedule;
  schedule.kernels.push_back(
      {.name = kernel_name("thin", named, Sizes::kAny) + "_l" + std::to_string(geometry.lanes) + "_" +
               std::to_string(geometry.rows_per_lane) + "x" + std::to_string(geometry.columns),
       .isa = gpu.isa,
       .threads = geometry.threads(),
       .smem_bytes = geometry.lanes > 32 ? Crew::smem_bytes(geometry.lanes, geometry.sum_bytes()) : 0,
       .body = [=](Kernel& k) { factor_thin(k, geometry, ThinParameters(Signature(k), problem, 0, 0)); }});
  for (int64_t first = 0; first < problem.batch; first += kMatricesPerLaunch) {
    const int64_t count = std::min(kMatricesPerLaunch, problem.batch - first);
    Launch& launch = schedule.launches.emplace_back(
        Launch{.blocks = static_cast<uint32_t>(ceil_div(count, geometry.crews())),
               .overlaps_previous = has_clusters(gpu.isa)});
    [[maybe_unused]] const ThinParameters parameters(Signature(launch.arguments), problem, first, count);
  }
  return schedule;
}

}  // namespace

Template thin_template() {
  return {.name = "thin",
          .configs = configs,
          .estimate_microseconds = estimate,
          .schedule = schedule,
          .has_size_classes = true,
          .is_untried = true};
}

}  // namespace qrjit::templates
