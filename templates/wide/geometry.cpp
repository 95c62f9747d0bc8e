#include "templates/wide/geometry.h"

#include "templates/size_class.h"

namespace qrjit::templates {
namespace {

// A cluster lies within one group of SMs, and what is left of each group stays idle.
int running_teams(const Gpu& gpu, int team) {
  constexpr int kSmsPerGroup = 16;
  if (team <= 2 || team > WideGeometry::kMaxCluster || gpu.sm_count < kSmsPerGroup)
    return gpu.sm_count / team;
  return gpu.sm_count / kSmsPerGroup * (kSmsPerGroup / team);
}

// One block holds the column, so it may be no longer than a cluster's strip.
bool peels(const Problem& problem) {
  using G = WideGeometry;
  return !problem.size_class && (problem.m % G::kWidth == 1 || problem.n % G::kWidth == 1) &&
         problem.m <= G::kMaxCluster * G::kGroups * G::kMaxSlots * G::kWidth + 1;
}

}  // namespace

WideGeometry::WideGeometry(const Problem& problem, const Gpu& gpu, const Config& config)
    : format(problem.full_range ? Format::kThirds : Format::kHalves),
      team(config.params.at("team")),
      is_cooperative(team > kMaxCluster),
      peeled(peels(problem) ? 1 : 0),
      row_tiles(ceil_div(problem.m - peeled, kWidth)),
      strips(ceil_div(problem.n - peeled, kWidth)),
      q_strips(problem.operation == Operation::kQr && problem.q_columns() > 0
                   ? ceil_div(problem.q_columns() - peeled, kWidth)
                   : 0),
      panels(std::min(row_tiles, strips)),
      published_panels(q_strips > 0 ? panels : std::min(panels, strips - 1)),
      slots(static_cast<int>(ceil_div(largest_of_class(problem).m - peeled, kWidth * kGroups * team))),
      teams(running_teams(gpu, team)) {}

// Shared memory has room for 14 tiles of FP32, of which a sum takes two, or three in a cluster.
int WideGeometry::feed_depth() const {
  const int free_tiles = team == 1 || is_cooperative ? 12 : 11;
  return free_tiles * kTileElements / (kGroups * published_tile_elements());
}

int64_t WideGeometry::window(int64_t batch, int64_t depth) const {
  const int64_t wanted = ceil_div<int64_t>(teams, depth);
  return ceil_div(batch, std::max<int64_t>(1, (batch + wanted / 2) / wanted));
}

}  // namespace qrjit::templates
