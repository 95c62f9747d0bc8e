// The wide kernels' parameters:
//   panel_width  Always 64.
//   team         Blocks that hold a strip, one on an SM. Up to 16 are a cluster, and more need a
//                cooperative launch.

#include "templates/compose/compositions.h"
#include "templates/pieces/matrix_view.h"
#include "templates/template.h"
#include "templates/wide/cost.h"
#include "templates/wide/kernels.h"
#include "templates/wide/peel.h"

namespace qrjit::templates {
namespace {

constexpr int kWidth = WideGeometry::kWidth;
constexpr int kSmemBytes = 227 * 1024;
constexpr int kPeelingThreads = 128;
constexpr int kPeelingSmemBytes = 1024;
constexpr int64_t kCounterBytes = int64_t{4} * WideGeometry::kCounterWords;
constexpr int64_t kSpareWorkspaceBytes = int64_t{16} << 20;
constexpr int64_t kMaxTasksPerLaunch = int64_t{1} << 30;
// Below this the strip template is always quicker.
constexpr int64_t kMinSize = 129;
constexpr int64_t kMaxColumns = int64_t{1} << 24;

int64_t published_bytes(const WideGeometry& geometry) {
  return geometry.published_tiles() * geometry.published_tile_elements() * 4;
}

// Its panels must fit the workspace's limit. A cooperative twin would cost every call an idle launch that
// cannot start early. Where one block holds a strip, the strip template is as quick.
bool suits_full_range(const Problem& problem, const WideGeometry& geometry) {
  return geometry.team > 1 && !geometry.is_cooperative &&
         published_bytes(geometry) <= 4 * problem.m * problem.n + kSpareWorkspaceBytes;
}

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  if (gpu.isa != Isa::kHopper || gpu.smem_bytes_per_block < kSmemBytes || !gpu.has_fast_fp64 ||
      problem.scalar != Scalar::kF32 || problem.operation != Operation::kGeqrf || problem.m < kMinSize ||
      problem.n <= kWidth || problem.n > kMaxColumns) {
    return {};
  }
  std::vector<Config> configs;
  int last_slots = WideGeometry::kMaxSlots + 1;
  for (const int team : {1, 2, 3, 4, 6, 8, 16, 32, 64, 128}) {
    if (team > (team > WideGeometry::kMaxCluster ? gpu.sm_count : gpu.max_cluster_size)) continue;
    if (team > WideGeometry::kMaxCluster && problem.m <= int64_t{kWidth} * team) break;
    const Config config{"wide", {{"panel_width", kWidth}, {"team", team}}};
    const WideGeometry geometry(problem, gpu, config);
    if (geometry.slots >= last_slots) continue;
    last_slots = geometry.slots;
    if (!problem.full_range || suits_full_range(problem, geometry)) configs.push_back(config);
  }
  return configs;
}

std::string name_of(const std::string& kind, const WideLaunch& launch) {
  return kernel_name(kind, launch.problem, Sizes::kAny) + "_team" + std::to_string(launch.geometry.team) +
         "_slots" + std::to_string(launch.geometry.slots) + (launch.geometry.peeled > 0 ? "_peel" : "");
}

KernelSource peeling_kernel_of(const WideLaunch& launch) {
  return {.name = name_of("before_wide", launch),
          .isa = Isa::kHopper,
          .threads = kPeelingThreads,
          .smem_bytes = kPeelingSmemBytes,
          .body = [launch](Kernel& k) { peel_first_columns(k, launch); }};
}

KernelSource kernel_of(const WideLaunch& launch) {
  return {.name = name_of(launch.forms_q ? "after_qr_wide" : "wide", launch),
          .isa = Isa::kHopper,
          .threads = 32 * WideGeometry::kGroups * WideGeometry::kGroupWarps,
          .smem_bytes = kSmemBytes,
          .cluster_size = launch.geometry.is_cooperative ? 1 : launch.geometry.team,
          .body = [launch](Kernel& k) {
            (launch.forms_q ? form_wide_strips_of_q : factor_wide_strips)(WideWorker(k, launch));
          }};
}

// Padding can make a matrix's panels larger than the matrix. Such a batch takes several launches that share
// the panels' memory, to keep the workspace within the input's size.
int64_t matrices_per_launch(const Problem& problem, const WideGeometry& geometry) {
  const int64_t budget =
      (4 * problem.m * problem.n - 2 * kCounterBytes) * problem.batch + kSpareWorkspaceBytes;
  const int64_t most = std::min(budget / std::max<int64_t>(published_bytes(geometry), 1),
                                kMaxTasksPerLaunch / std::max(geometry.strips, geometry.row_tiles));
  return ceil_div(problem.batch, ceil_div(problem.batch, std::max<int64_t>(most, 1)));
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const WideGeometry geometry(problem, gpu, config);
  std::vector<WideLaunch> passes = {{problem, geometry}};
  if (geometry.q_strips > 0) passes.push_back({problem, geometry, true});
  Schedule schedule{.halves = problem.full_range ? Halves::kNone : Halves::kByNorm, .shuns_steps = true};
  for (const WideLaunch& pass : passes) schedule.kernels.push_back(kernel_of(pass));
  if (geometry.peeled > 0) schedule.kernels.push_back(peeling_kernel_of(passes[0]));

  const int64_t per_launch = matrices_per_launch(problem, geometry);
  const int64_t teams = gpu.sm_count / geometry.team;
  const int64_t counters_bytes =
      round_up((1 + per_launch + (geometry.is_cooperative ? teams : 0)) * kCounterBytes, 256);
  schedule.zeroed_bytes = ceil_div(problem.batch, per_launch) * std::ssize(passes) * counters_bytes;
  const int64_t panels_offset_bytes =
      schedule.zeroed_bytes + round_up(teams * 4 * geometry.team_words(), 256);
  schedule.workspace_bytes = panels_offset_bytes + per_launch * published_bytes(geometry);
  for (int64_t first = 0; first < problem.batch; first += per_launch) {
    for (int kernel = 0; kernel < std::ssize(passes); ++kernel) {
      WideLaunch pass = passes[kernel];
      pass.first_matrix = first;
      pass.batch = std::min(per_launch, problem.batch - first);
      pass.counters_offset_bytes = (first / per_launch * std::ssize(passes) + kernel) * counters_bytes;
      pass.teams_offset_bytes = schedule.zeroed_bytes;
      pass.panels_offset_bytes = panels_offset_bytes;
      if (kernel == 0 && geometry.peeled > 0) {
        Launch peeling{.kernel = static_cast<int>(passes.size()),
                       .blocks = static_cast<uint32_t>(pass.batch),
                       .overlaps_previous = !geometry.is_cooperative};
        [[maybe_unused]] const PeelParameters parameters(Signature(peeling.arguments), pass);
        schedule.launches.push_back(peeling);
      }
      Launch launch{
          .kernel = kernel,
          .blocks = static_cast<uint32_t>(std::min(teams, pass.batch * pass.strips()) * geometry.team),
          .overlaps_previous = !geometry.is_cooperative,
          .cooperative = geometry.is_cooperative};
      [[maybe_unused]] const WideParameters parameters(Signature(launch.arguments), pass);
      schedule.launches.push_back(launch);
    }
  }
  return schedule;
}

std::optional<Schedule> qr_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  return with_room_for_signs(problem, [&](const Problem& part) { return schedule(part, gpu, config); });
}

}  // namespace

Template wide_template() {
  return {.name = "wide",
          .configs = configs,
          .estimate_microseconds = wide_microseconds,
          .schedule = schedule,
          .qr_schedule = qr_schedule,
          .has_size_classes = true,
          .q_microseconds = wide_q_microseconds,
          // Strip narrows a twin, so teams that could hold 32 columns leave it registers to spare.
          .twin = Config{"strip", {{"panel_width", 32}}},
          .single_twin = Config{"blocked", {}}};
}

}  // namespace qrjit::templates
