#include "templates/strip/launches.h"

#include "templates/pieces/matrix_view.h"
#include "templates/strip/cost.h"
#include "templates/strip/peel.h"
#include "templates/strip/worker.h"

namespace qrjit::templates {
namespace {

constexpr int64_t kCounterBytes = int64_t{4} * Worker::kCounterWords;
constexpr int64_t kSpareWorkspaceBytes = int64_t{24} << 20;
constexpr int64_t kStaggerCycles = 1500;  // On an H100, anything from 800 to 3000 does as well.
constexpr double kSpreadShare = 0.006;
constexpr double kMaxSpreadMicroseconds = 16;
constexpr int64_t kMaxTasksPerLaunch = int64_t{1} << 30;

int64_t store_bytes(const StripGeometry& geometry) {
  return size_bytes(geometry.element) * geometry.store_words();
}

const StripPass& publisher(const std::vector<StripPass>& passes) {
  return *std::ranges::max_element(passes, {},
                                   [](const StripPass& pass) { return pass.geometry.store_words(); });
}

// Padding can make a small matrix's panels larger than the matrix. Such a batch takes several launches that
// share the panels' memory, to keep the workspace within the input's size.
int64_t matrices_per_launch(const std::vector<StripPass>& passes) {
  const Problem& problem = publisher(passes).problem;
  const StripGeometry& geometry = publisher(passes).geometry;
  const int64_t panel_bytes = store_bytes(geometry);
  const int64_t apart =
      geometry.peels_apart ? PeeledBatch::apart(problem.m, geometry.peeled).batch_stride : 0;
  const int64_t free_bytes = size_bytes(geometry.element) * (problem.m * problem.n - apart) - kCounterBytes;
  const int64_t budget = free_bytes * problem.batch + kSpareWorkspaceBytes;
  int64_t most = panel_bytes == 0 ? problem.batch : budget / panel_bytes;
  for (const StripPass& pass : passes) most = std::min(most, kMaxTasksPerLaunch / pass.geometry.tasks);
  return ceil_div(problem.batch, ceil_div(problem.batch, std::max<int64_t>(most, 1)));
}

int cached_panels(const StripGeometry& geometry, int64_t window) {
  const int64_t words = geometry.cache_bytes / size_bytes(geometry.element) / window;
  int64_t panels = 0;
  while (panels < geometry.published_panels &&
         geometry.panel_offset_words<int64_t>(panels + 1, geometry.row_tiles) <= words)
    ++panels;
  return static_cast<int>(panels);
}

KernelSource kernel_source(const StripPass& pass, Isa isa) {
  const StripGeometry& geometry = pass.geometry;
  return {.name = kernel_name(geometry.inherits_panels ? "after_qr_strip" : "strip", pass.problem) + "_w" +
                  std::to_string(geometry.width) + "_team" + std::to_string(geometry.team.size) +
                  (geometry.is_classed && geometry.largest.strips == 1 ? "_single" : "") +
                  (geometry.uses_gram ? "_gram" : "") + (geometry.stages_early ? "_early" : "") +
                  (geometry.peeled > 0 ? "_peel" + std::to_string(geometry.peeled) : ""),
          .isa = isa,
          .threads = geometry.threads(),
          .smem_bytes = geometry.team.shared.bytes(),
          .cluster_size = geometry.team.transport == Transport::kGlobal ? 1 : geometry.team.size,
          .blocks_per_sm = geometry.blocks_per_sm,
          .body = [pass](Kernel& k) { pass.body(k, pass.problem, pass.geometry.with_sizes(Signature(k))); }};
}

// How much later each further block of an SM draws its first task (see Worker::stagger). A team whose strip
// will wait for panels loses nothing by a pause that is shorter than they take. Other pauses are a loss.
int64_t cycles_per_position(const StripGeometry& geometry, int64_t teams, int64_t window) {
  if (teams * geometry.team.size <= geometry.sm_count) return 0;
  if (!geometry.factors) return kStaggerCycles / geometry.blocks_per_sm;
  return std::min(kStaggerCycles, kStaggerCycles * geometry.sm_count / (window * geometry.team.size));
}

// How much later each further block starts. A long launch can afford to be spread out most.
int64_t cycles_per_block(const StripGeometry& geometry, int64_t blocks, int64_t count, int64_t window) {
  if (!geometry.factors) return 0;
  const double spread =
      std::min(kMaxSpreadMicroseconds, kSpreadShare * strip_microseconds(geometry, count, window));
  return static_cast<int64_t>(spread * kCyclesPerMicrosecond) / blocks;
}

// Adds a launch and the zeroed memory that it needs. Its last argument, the store, is left out.
void add_launch(Schedule& schedule, int kernel, const StripPass& pass, int64_t first, int64_t count) {
  const StripGeometry& geometry = pass.geometry;
  const int64_t teams = std::min<int64_t>(geometry.resident_teams, count * geometry.tasks);
  const int64_t window = window_size(geometry, pass.depth, count);
  const bool cooperative = geometry.team.transport == Transport::kGlobal;
  Launch launch{.kernel = kernel,
                .blocks = static_cast<uint32_t>(teams * geometry.team.size),

                .overlaps_previous = has_clusters(schedule.kernels[kernel].isa) && !cooperative,
                .cooperative = cooperative};
  geometry.with_sizes(Signature(launch.arguments));
  std::ranges::copy(ProblemParameters::arguments(pass.problem, first, count),
                    std::back_inserter(launch.arguments));
  PeeledBatch::append_arguments(launch.arguments, geometry, first);
  [[maybe_unused]] const Selection selection(Signature(launch.arguments), pass.problem, first);
  launch.arguments.push_back({Argument::Kind::kInteger, window});
  launch.arguments.push_back({Argument::Kind::kInteger, cached_panels(geometry, window)});
  launch.arguments.push_back({Argument::Kind::kInteger, cycles_per_position(geometry, teams, window)});
  launch.arguments.push_back(
      {Argument::Kind::kInteger, cycles_per_block(geometry, launch.blocks, count, window)});
  const auto add_zeroed = [&](int64_t bytes, int64_t alignment) {
    if (bytes == 0) return launch.arguments.push_back({Argument::Kind::kInteger, 0});
    const int64_t start = round_up(schedule.zeroed_bytes, alignment);
    launch.arguments.push_back({Argument::Kind::kWorkspace, start});
    schedule.zeroed_bytes = round_up(start + bytes, 256);
  };
  const bool draws = geometry.largest.tasks > 1 || count > teams;
  add_zeroed(((draws ? 1 : 0) + (geometry.tracks_progress() ? count : 0)) * kCounterBytes, kCounterBytes);
  add_zeroed(teams * geometry.team.global_words * 8, kMailboxAlignmentBytes);
  schedule.launches.push_back(launch);
}

}  // namespace

int64_t window_size(const StripGeometry& geometry, int depth, int64_t batch) {
  const int64_t wanted = ceil_div(geometry.resident_teams, depth);
  const int64_t windows = std::max<int64_t>(1, (batch + wanted / 2) / wanted);
  return ceil_div(batch, windows);
}

Schedule schedule_passes(const std::vector<StripPass>& passes, Isa isa) {
  Schedule schedule;
  for (const StripPass& pass : passes) schedule.kernels.push_back(kernel_source(pass, isa));
  const int64_t batch = passes.front().problem.batch;
  const int64_t per_launch = matrices_per_launch(passes);
  for (int64_t first = 0; first < batch; first += per_launch) {
    for (int kernel = 0; kernel < std::ssize(passes); ++kernel)
      add_launch(schedule, kernel, passes[kernel], first, std::min(per_launch, batch - first));
  }
  for (Launch& launch : schedule.launches)
    launch.arguments.push_back({Argument::Kind::kWorkspace, schedule.zeroed_bytes});
  schedule.workspace_bytes = schedule.zeroed_bytes + per_launch * store_bytes(publisher(passes).geometry);
  const StripGeometry& geometry = publisher(passes).geometry;
  if (geometry.published_panels > 0 && geometry.format == Format::kHalves)
    schedule.halves = Halves::kByLargestEntry;
  return schedule;
}

}  // namespace qrjit::templates
