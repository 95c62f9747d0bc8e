// The register kernels' parameters:
//   panel_width  The whole matrix is one panel, so this only reports its padded width.
//   fold         1 to give each lane of a factorisation two columns, so that twice as many matrices share a
//                warp's work on a pivot column. Four leave room for too few warps.

#include <bit>

#include "codegen/primitives/overlap.h"
#include "templates/registers/cost.h"
#include "templates/registers/kernels.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

using registers::Geometry;

// Of one column. Complex and pivoted factorisations get more, since strip does not take them.
constexpr int kMaxColumnBytes = 384;
constexpr int kMaxGeneralColumnBytes = 512;
constexpr int kMaxFoldedColumnBytes = 256;
// Pivoting never finishes with a slot, so a second one soon stops paying.
constexpr int kMaxFoldedPivotedColumnBytes = 64;
// Of all the columns of A and B that a lane has.
constexpr int kMaxSolvedBytes = 768;
constexpr int64_t kCrewsPerLaunch = int64_t{1} << 25;

int64_t column_bytes(const Problem& problem) {
  return problem.m * size_bytes(value_type(problem.scalar)) * (problem.complex ? 2 : 1);
}

// Whether one kernel does all of the exact `problem`.
bool fits(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (problem.operation == Operation::kQr && problem.q_columns() > 32) return false;
  if (problem.operation == Operation::kLeastSquares &&
      (problem.right_hand_sides == 0 || problem.right_hand_sides > 32))
    return false;
  const Geometry geometry(problem, config);
  if (geometry.smem_bytes() > gpu.smem_bytes_per_block) return false;
  const int slots = geometry.slots_for(geometry.columns) + geometry.slots_for(geometry.sides);
  return geometry.sides == 0 || slots * column_bytes(problem) <= kMaxSolvedBytes;
}

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  const bool is_general_factorisation = is_general(problem) && !takes_reflectors(problem);
  if (column_bytes(problem) > (is_general_factorisation ? kMaxGeneralColumnBytes : kMaxColumnBytes))
    return {};
  if ((takes_reflectors(problem) ? problem.reflectors : problem.n) > 32) return {};
  const int64_t columns =
      problem.operation == Operation::kOrmqr ? std::min<int64_t>(problem.n, 32) : problem.n;
  const int lanes = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(columns)));
  const bool folds =
      !takes_reflectors(problem) && lanes >= 4 &&
      column_bytes(problem) <= (problem.pivoting ? kMaxFoldedPivotedColumnBytes : kMaxFoldedColumnBytes);
  std::vector<Config> configs = {{"registers", {{"panel_width", lanes}}}};
  if (folds) configs.push_back({"registers", {{"panel_width", lanes}, {"fold", 1}}});
  std::erase_if(configs, [&](const Config& config) { return !fits(problem, gpu, config); });
  return configs;
}

double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  return microseconds(problem, gpu, Geometry(problem, config));
}

int blocks_per_sm(const Gpu& gpu, const Geometry& geometry) {
  const int bytes = geometry.smem_bytes();
  const int with_room = gpu.smem_bytes_per_sm / (bytes + gpu.smem_bytes_per_sm - gpu.smem_bytes_per_block);
  // Left alone, ptxas gives an unrolled retry more registers than it needs. These are as many blocks as an
  // H100 holds without one.
  if (geometry.retries && geometry.in_fp64().is_unrolled())
    return std::min(geometry.threads == 32 ? 32 : 10, with_room);
  // A kernel with more shared memory than the default is given room for only as many blocks as it names. Two
  // cost no thread a register.
  constexpr int kDefaultSmemBytes = 48 * 1024;
  return bytes > kDefaultSmemBytes && with_room >= 2 ? 2 : 1;
}

// Calls on the smallest matrices mostly wait for their input. So it comes to the L2 cache while the call
// before ends, which saves up to a sixth on an H100. Larger matrices lose by that, and a table of addresses
// may not be read so early.
void follow_previous_kernel(const Problem& problem, const Geometry& geometry, const registers::Parameters& p,
                            const registers::Assignment& mine) {
  constexpr int kMostBytes = 1024;
  constexpr int kCacheLineBytes = 128;
  const int entry_bytes = geometry.parts * size_bytes(geometry.part);
  Kernel& k = mine.matrix.kernel();
  const Problem largest = largest_of_class(problem);
  if (takes_reflectors(problem) || problem.a.batch_stride == kByTable ||
      largest.m * largest.n * entry_bytes > kMostBytes) {
    return wait_for_previous_kernel(k);
  }
  const GlobalMatrix a = p.a.of(mine.matrix, p.sizes.m, p.sizes.n).of_parts;
  const bool by_rows = a.contiguous_axis == kColumns;
  const int step = std::max<int>(1, kCacheLineBytes / (by_rows ? largest.n : largest.m) / entry_bytes);
  const Value lane = k.thread() % geometry.lanes;
  for (int first = 0; first < (by_rows ? largest.m : largest.n); first += geometry.lanes * step) {
    const GlobalMatrix rest = (by_rows ? a : a.t()).from(lane * step + first, 0);
    prefetch(rest.size[kRows] > 0, rest.start);
  }
  wait_for_previous_kernel(k);
  release_next_kernel(k);
}

void trace(Kernel& k, const Problem& problem, const Geometry& geometry) {
  const registers::Parameters parameters(Signature(k), problem);
  const registers::Assignment mine(geometry, parameters.batch);
  if (has_clusters(k.isa())) follow_previous_kernel(problem, geometry, parameters, mine);
  if (takes_reflectors(problem)) return reflect(problem, geometry, parameters, mine);
  // A warp with no matrix of its own would read what another may be overwriting.
  k.if_then(any_lane(mine.in_batch), [&] {
    geometry.sides > 0 ? solve(geometry, parameters, mine) : factor(problem, geometry, parameters, mine);
  });
}

// In a size class, a factorisation takes all the steps of the largest matrix.
Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Problem largest = largest_of_class(problem);
  const Geometry geometry(largest, config);
  Schedule schedule{.has_residuals = geometry.sides > 0};
  schedule.kernels.push_back({.name = kernel_name("registers", problem) +
                                      (problem.size_class ? "_n" + std::to_string(largest.n) : "") + "_l" +
                                      std::to_string(geometry.lanes),
                              .isa = gpu.isa,
                              .threads = geometry.threads,
                              .smem_bytes = geometry.smem_bytes(),
                              .blocks_per_sm = blocks_per_sm(gpu, geometry),
                              .body = [=](Kernel& k) { trace(k, problem, geometry); }});
  const int64_t per_launch = ceil_div(kCrewsPerLaunch, geometry.crews);
  for (int64_t first = 0; first < problem.batch; first += per_launch) {
    const int64_t count = std::min(per_launch, problem.batch - first);
    Launch& launch = schedule.launches.emplace_back(
        Launch{.blocks = static_cast<uint32_t>(ceil_div(count * geometry.crews, geometry.crews_per_block())),
               .overlaps_previous = has_clusters(gpu.isa)});
    [[maybe_unused]] const registers::Parameters parameters(Signature(launch.arguments), problem, first,
                                                            count);
  }
  return schedule;
}

// The configuration is that of a geqrf. Where the further columns leave no room for its fold, they do
// without.
std::optional<Schedule> whole_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  for (Config unfolded = config; unfolded.get("fold") >= 0; --unfolded.params["fold"]) {
    if (fits(largest_of_class(problem), gpu, unfolded)) return schedule(problem, gpu, unfolded);
  }
  return std::nullopt;
}

}  // namespace

Template registers_template() {
  return {"registers", configs, estimate, schedule, whole_schedule, true, whole_schedule};
}

}  // namespace qrjit::templates
