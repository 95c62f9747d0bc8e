// The narrow kernels' parameter:
//   team  Blocks that work on one matrix.

#include <set>

#include "templates/narrow/kernels.h"
#include "templates/pieces/matrix_view.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

// From here on, the blocked template's copy of a panel is no larger than the input.
constexpr int kFewestBlockedColumns = 32;
// With these, a block's part of the workspace is smaller than its part of the input.
constexpr int64_t kRowsPerBlock = 2048;
constexpr int64_t kMaxRows = (int64_t{1} << 31) - 4096;
constexpr int kBlocksPerSm = 2;

int padded(int64_t size) { return size <= 16 ? 16 : 32; }

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  if (problem.operation != Operation::kOrmqr || problem.reflectors + problem.n >= kFewestBlockedColumns ||
      problem.m < kRowsPerBlock || problem.m > kMaxRows) {
    return {};
  }
  std::set<int64_t> teams;
  for (int per_sm = 1; per_sm <= kBlocksPerSm; ++per_sm)
    teams.insert(std::clamp<int64_t>(per_sm * gpu.sm_count / problem.batch, 1, problem.m / kRowsPerBlock));
  std::vector<Config> configs;
  for (const int64_t team : teams) configs.push_back({"narrow", {{"team", static_cast<int>(team)}}});
  return configs;
}

// A warp waits for each run of rows that it loads. The terms overlap, so an H100 takes less than their sum.
double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  constexpr double kLaunchMicroseconds = 14;
  constexpr double kMicrosecondsPerRun = 1.5;
  constexpr double kBytesPerMicrosecondPerSm = 16e3;
  constexpr double kMeasuredShare = 0.6;
  const NarrowGeometry geometry(problem, config);
  const double blocks = static_cast<double>(problem.batch) * geometry.team;
  const double runs =
      static_cast<double>(ceil_div(problem.m, geometry.rows * NarrowGeometry::kWarps * geometry.team)) *
      std::max(1.0, blocks / (kBlocksPerSm * gpu.sm_count));
  const double bytes =
      static_cast<double>(problem.batch * problem.m * (2 * problem.reflectors + 3 * problem.n)) *
      size_bytes(geometry.element);
  return kMeasuredShare *
         (kLaunchMicroseconds + 2 * runs * kMicrosecondsPerRun * (gpu.has_fast_fp64 ? 1 : 16) +
          bytes / (kBytesPerMicrosecondPerSm * std::min<double>(blocks, gpu.sm_count)));
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const NarrowGeometry geometry(problem, config);
  const int part_bytes = geometry.part_elements() * size_bytes(Type::kF64);
  const int square_bytes =
      geometry.reflectors * std::max(geometry.reflectors, geometry.columns) * size_bytes(Type::kF64);
  Schedule schedule{.workspace_bytes = problem.batch * geometry.team * part_bytes};
  Problem named = problem;
  named.full_range = false;
  const auto add = [&](const std::string& name, const auto& body, int blocks_per_matrix, int smem_bytes) {
    Launch launch{.kernel = static_cast<int>(schedule.kernels.size()),
                  .blocks = static_cast<uint32_t>(problem.batch * blocks_per_matrix)};
    [[maybe_unused]] const NarrowParameters arguments(Signature(launch.arguments), problem, geometry);
    schedule.launches.push_back(launch);
    schedule.kernels.push_back(
        {.name = kernel_name("narrow_" + name, named, Sizes::kAny) + "_" +
                 std::to_string(geometry.reflectors) + "x" + std::to_string(geometry.columns),
         .isa = gpu.isa,
         .threads = 32 * NarrowGeometry::kWarps,
         .smem_bytes = smem_bytes,
         .blocks_per_sm = geometry.reflectors + geometry.columns == 32 ? kBlocksPerSm : 1,
         .body = [=](Kernel& k) { body(k, geometry, NarrowParameters(Signature(k), problem, geometry)); }});
  };
  add("sums", &sum_narrow_parts, geometry.team, NarrowGeometry::kWarps * square_bytes);
  add("solve", &solve_narrow, 1, NarrowGeometry::kWarps * square_bytes + part_bytes);
  add("subtract", &subtract_narrow, geometry.team, 0);
  return schedule;
}

}  // namespace

NarrowGeometry::NarrowGeometry(const Problem& problem, const Config& config)
    : element(value_type(problem.scalar)),
      reflectors(padded(problem.reflectors)),
      columns(padded(problem.n)),
      rows(element == Type::kF32 && reflectors + columns == 32 ? 32 : 16),
      team(config.params.at("team")),
      transpose(problem.transpose) {}

Template narrow_template() { return {"narrow", configs, estimate, schedule}; }

}  // namespace qrjit::templates
