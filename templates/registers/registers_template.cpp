// The register kernels' parameters:
//   panel_width  The whole matrix is one panel, so this only reports the lanes that hold it.
//   warps        In a block.

#include <bit>
#include <cmath>

#include "templates/registers/kernels.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

constexpr int kMaxColumnBytes = 384;
constexpr int64_t kGroupsPerLaunch = int64_t{1} << 25;

int lanes_for(int64_t columns) { return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(columns))); }

std::vector<Config> configs(const Problem& problem, const Gpu& /*gpu*/) {
  if (problem.m > kMaxColumnBytes / size_bytes(value_type(problem.scalar))) return {};
  if ((takes_reflectors(problem) ? problem.reflectors : problem.n) > 32) return {};
  const int lanes =
      lanes_for(problem.operation == Operation::kOrmqr ? std::min<int64_t>(problem.n, 32) : problem.n);
  std::vector<Config> configs;
  for (const int warps : {1, 4}) {
    if (lanes <= 32 * warps) configs.push_back({"registers", {{"panel_width", lanes}, {"warps", warps}}});
  }
  return configs;
}

double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const RegistersGeometry geometry(problem, config);
  const double mean_height =
      takes_reflectors(problem) ? geometry.rows : geometry.rows - 0.5 * geometry.steps + 4;
  const double words = size_bytes(geometry.element) / 4.0;
  const double latency = 2 + geometry.steps * words * (0.105 + 0.004 * mean_height);
  const double blocks =
      static_cast<double>(ceil_div(problem.batch * geometry.groups, geometry.groups_per_block()));
  const double warps_per_sm = std::ceil(blocks / gpu.sm_count) * geometry.threads / 32;
  const double issue =
      std::max(0.0, warps_per_sm - 2) * geometry.steps * words * (0.005 + 0.001 * mean_height);
  return 2 + latency + issue + blocks * 2e-4;
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const RegistersGeometry geometry(problem, config);
  const auto body = takes_reflectors(problem) ? reflect_in_registers : factor_in_registers;
  Schedule schedule;
  schedule.kernels.push_back({.name = kernel_name("registers", problem),
                              .isa = gpu.isa,
                              .threads = geometry.threads,
                              .smem_bytes = geometry.shared.bytes(),
                              .body = [=](Kernel& k) { body(k, problem, geometry); }});
  const int64_t per_launch = ceil_div(kGroupsPerLaunch, geometry.groups);
  for (int64_t first = 0; first < problem.batch; first += per_launch) {
    const int64_t count = std::min(per_launch, problem.batch - first);
    schedule.launches.push_back(
        {.blocks = static_cast<uint32_t>(ceil_div(count * geometry.groups, geometry.groups_per_block())),
         .arguments = ProblemParameters::arguments(problem, first, count)});
  }
  return schedule;
}

std::optional<Schedule> qr_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (problem.q_columns() > 32) return std::nullopt;
  return schedule(problem, gpu, config);
}

}  // namespace

RegistersGeometry::RegistersGeometry(const Problem& problem, const Config& config)
    : element(value_type(problem.scalar)),
      rows(static_cast<int>(problem.m)),
      padded_rows(round_up(rows, MatrixView::kRun)),
      steps(
          static_cast<int>(takes_reflectors(problem) ? problem.reflectors : std::min(problem.m, problem.n))),
      lanes(std::max(config.params.at("panel_width"),
                     problem.operation == Operation::kQr ? lanes_for(problem.q_columns()) : 1)),
      groups(static_cast<int>(ceil_div(problem.n, lanes))),
      threads(32 * config.params.at("warps")),
      parked(shared.add(element, takes_reflectors(problem) ? 0 : steps * threads)) {}

Template registers_template() { return {"registers", configs, estimate, schedule, qr_schedule}; }

}  // namespace qrjit::templates
