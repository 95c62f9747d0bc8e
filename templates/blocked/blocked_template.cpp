// The blocked kernels' parameters:
//   panel_width  Columns in a panel.
//   panels       Panels in a block.
//   team         Blocks of threads that work on one matrix. An SM holds one.
//   ahead        1 to make a block's panels beside the last block's far update.
//   tsqr         1 to make the only panel of an FP32 matrix by TSQR, which needs no FP64. Otherwise left out.
//                A matrix whose rows fall by a step still takes passes.
//
// Complex matrices must be column-major, and come from the general template, which sees to that.

#include <set>

#include "templates/blocked/cost.h"
#include "templates/blocked/kernels.h"
#include "templates/blocked/tsqr.h"
#include "templates/compose/compositions.h"
#include "templates/pieces/matrix_view.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

using Work = BlockedShape::Work;

// Indices are 32 bits wide, and a queue counts its tasks.
constexpr int64_t kMaxRows = (int64_t{1} << 31) - 4096;
constexpr int64_t kMaxColumns = int64_t{1} << 24;
// Below this the other templates are always quicker, and listing configurations would slow planning.
constexpr int64_t kMinRows = 128;

// Without halves, wider updates overflow the registers and the instruction cache.
constexpr int kWidestFullRange = 32;

int parts_of(const Problem& problem) { return problem.complex ? 2 : 1; }

// A guarded schedule's twin gets narrower panels.
BlockedGeometry geometry_of(const Problem& problem, const Gpu& gpu, Config config, Work work,
                            bool keeps_panels = false) {
  const int widest = kWidestFullRange / parts_of(problem);
  if (problem.rows == Rows::kMarked && config.get("panel_width") > widest) {
    config.params["panel_width"] = widest;
    config.params["panels"] = std::min(4, 2 * config.get("panels"));
  }
  return {problem, gpu, config, work, keeps_panels};
}

Work work_of(const Problem& problem) { return takes_reflectors(problem) ? Work::kReflect : Work::kFactor; }

bool keeps_workspace_limit(const Problem& problem, const BlockedGeometry& geometry) {
  const int64_t columns = problem.n + (problem.operation == Operation::kOrmqr ? problem.reflectors : 0);
  return geometry.workspace_bytes() <=
         problem.batch * geometry.rows * columns * size_bytes(geometry.shape.element) + (int64_t{32} << 20);
}

void add_teams(const Problem& problem, const Gpu& gpu, Config config, std::vector<Config>& configs) {
  std::set<int> teams;
  // As many matrices at a time as take one round, or a few. Other sizes run if they are asked for.
  const int64_t fewest_rounds = ceil_div(problem.batch, gpu.sm_count);
  for (const int64_t rounds : {fewest_rounds, fewest_rounds + 1, fewest_rounds + 3})
    teams.insert(static_cast<int>(gpu.sm_count / ceil_div(problem.batch, rounds)));
  for (const int team : teams) {
    config.params["team"] = team;
    if (config.params.at("ahead") != 0 && team < 4) continue;
    if (keeps_workspace_limit(problem, BlockedGeometry(problem, gpu, config, work_of(problem))))
      configs.push_back(config);
  }
}

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  const int64_t rows = problem.m * parts_of(problem);
  if (rows < kMinRows || rows > kMaxRows || problem.n > kMaxColumns) return {};
  const int64_t reflectors = reflector_count(problem);
  std::vector<Config> configs;
  // The narrowest panel has a Gram entry for each thread.
  for (int width = 64 / parts_of(problem); width >= 16; width /= 2) {
    for (const int panels : {4, 2, 1}) {
      const BlockedShape shape(problem, gpu, width, panels, work_of(problem));
      const bool is_useful = shape.is_one_panel
                                 ? panels == 1 && (width == 16 || problem.n > width / 2)
                                 : shape.width > 16 && (panels == 1 || reflectors > panels / 2 * width);
      if (shape.width > kWidestFullRange && shape.format != Format::kHalves && !shape.is_one_panel) continue;
      if (!shape.fits() || !is_useful) continue;
      for (const int ahead : {0, 1}) {
        if (ahead == 1 && (takes_reflectors(problem) || problem.n <= 2 * panels * width)) continue;
        add_teams(problem, gpu, {"blocked", {{"panel_width", width}, {"panels", panels}, {"ahead", ahead}}},
                  configs);
      }
      if (shape.is_one_panel && shape.work == Work::kFactor && shape.element == Type::kF32 &&
          !problem.complex) {
        add_teams(problem, gpu,
                  {"blocked", {{"panel_width", width}, {"panels", 1}, {"ahead", 0}, {"tsqr", 1}}}, configs);
      }
    }
  }
  return configs;
}

double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  return blocked_microseconds(problem, gpu, BlockedGeometry(problem, gpu, config, work_of(problem)));
}

Schedule schedule_of(const Problem& problem, const Gpu& gpu, const BlockedGeometry& geometry) {
  const BlockedShape& shape = geometry.shape;
  Problem named = problem;
  named.positive = false;
  named.full_range = problem.full_range && !shape.is_one_panel;
  Schedule schedule{.workspace_bytes = geometry.workspace_bytes(),
                    .zeroed_bytes = geometry.zeroed_bytes(),
                    .halves = shape.format == Format::kHalves && !shape.is_one_panel ? Halves::kByLargestEntry
                                                                                     : Halves::kNone,
                    .shuns_steps = shape.shuns_steps()};
  const std::string name =
      kernel_name(shape.work == Work::kReflectStored ? "blocked_stored" : "blocked", named, Sizes::kAny) +
      "_w" + std::to_string(shape.panel_columns) +
      (shape.is_one_panel ? "" : "x" + std::to_string(shape.block_panels)) +
      (shape.format == Format::kThirds ? "_thirds" : "");
  const auto add_kernel = [&](const std::string& suffix, void (*work)(const Job&)) {
    schedule.kernels.push_back({.name = name + suffix,
                                .isa = gpu.isa,
                                .threads = 32 * BlockedShape::kWarps,
                                .smem_bytes = shape.smem_bytes,
                                .body = [=](Kernel& k) {
                                  const Job job(k, problem, geometry);
                                  k.if_then(job.is_selected(), [&] { work(job); });
                                }});
  };
  // As a kernel of its own, the copy is assembled beside the other.
  if (!shape.is_one_panel && problem.operation != Operation::kOrgqr) add_kernel("_copy", copy_to_h);
  if (geometry.starts_with_tsqr) {
    add_kernel("_tsqr", factor_by_tsqr);
    add_kernel("_after_tsqr", factor_after_tsqr);
  } else {
    add_kernel("", shape.work == Work::kFactor ? factor_blocked : reflect_blocked);
  }
  for (int64_t first = 0; first < problem.batch; first += geometry.teams) {
    Launch launch{
        .blocks = static_cast<uint32_t>(std::min(geometry.teams, problem.batch - first) * geometry.team),
        .overlaps_previous = has_clusters(gpu.isa)};
    [[maybe_unused]] const BlockedParameters parameters(Signature(launch.arguments), problem, geometry,
                                                        first);
    for (; launch.kernel < std::ssize(schedule.kernels); ++launch.kernel) schedule.launches.push_back(launch);
  }
  return schedule;
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  return schedule_of(problem, gpu, geometry_of(problem, gpu, config, work_of(problem)));
}

// The factorisation leaves every panel published, and Q is formed from those. The two share their workspace.
std::optional<Planner> with_stored_panels(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (problem.mode == QrMode::kR) return std::nullopt;
  const auto geometry_for = [=](const Problem& part) {
    return geometry_of(part, gpu, config, takes_reflectors(part) ? Work::kReflectStored : Work::kFactor,
                       true);
  };
  std::vector<BlockedGeometry> geometries;
  for (const Problem& part : {geqrf_of_qr(problem), orgqr_of_qr(problem)}) {
    geometries.push_back(geometry_for(part));
    if (part.rows == Rows::kGuarded && geometries.back().shape.format == Format::kHalves)
      geometries.push_back(geometry_for(twin_of(part)));
  }
  int64_t team_bytes = 0;
  for (const BlockedGeometry& geometry : geometries) {
    if (geometry.shape.is_one_panel || geometry.teams < problem.batch ||
        !keeps_workspace_limit(problem, geometry))
      return std::nullopt;
    team_bytes = std::max(team_bytes, geometry.team_bytes);
  }
  return [=](const Problem& part) {
    BlockedGeometry geometry = geometry_for(part);
    geometry.team_bytes = team_bytes;
    return schedule_of(part, gpu, geometry);
  };
}

// Whether the factorisation's configuration suits forming Q from H too, if there is a Q.
bool serves_q(const Problem& problem, const Gpu& gpu, const Config& config) {
  if (problem.mode == QrMode::kR) return true;
  const Problem orgqr = orgqr_of_qr(problem);
  const BlockedGeometry geometry(orgqr, gpu, config, Work::kReflect);
  return !geometry.starts_with_tsqr && keeps_workspace_limit(orgqr, geometry) &&
         geometry.shape.is_one_panel == (problem.n <= geometry.shape.panel_columns);
}

// Without stored panels, it is only for the signs that Q is not left to the cost model's choice.
std::optional<Schedule> qr_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const std::optional<Planner> stored = with_stored_panels(problem, gpu, config);
  if (!stored && !(problem.positive && serves_q(problem, gpu, config))) return std::nullopt;
  const Planner unguarded = stored.value_or([&](const Problem& part) { return schedule(part, gpu, config); });
  const Planner plan = [&](Problem part) {
    part.positive = problem.positive;
    return guard_rows(part, unguarded);
  };
  return compose_qr(problem, gpu, plan(geqrf_of_qr(problem)), plan);
}

}  // namespace

Template blocked_template() {
  return {.name = "blocked",
          .configs = configs,
          .estimate_microseconds = estimate,
          .schedule = schedule,
          .qr_schedule = qr_schedule};
}

}  // namespace qrjit::templates
