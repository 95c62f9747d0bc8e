// The strip kernels' parameters:
//   panel_width  Columns in a strip and in a panel.
//   warps, team  Warps in a block, and blocks that hold a strip.
//   depth        Strips of one matrix that should be under way together.
//   gram         1 to make panels from their Gram matrices where that is accurate. Only FP32 factorisations.
//   peel         First columns that an earlier launch factors. Only where that can save a panel.

#include <algorithm>
#include <utility>

#include "templates/catalog.h"
#include "templates/compose/compositions.h"
#include "templates/compose/sequence.h"
#include "templates/strip/cost.h"
#include "templates/strip/kernels.h"
#include "templates/strip/launches.h"
#include "templates/strip/peel.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

std::vector<int> team_sizes(const Problem& problem, int width, int warps, int peel) {
  const int64_t tiles = ceil_div(problem.m - peel, kTileRows);
  const int most_slots = kMaxStripRegisters / (width * size_bytes(value_type(problem.scalar)) / 8);
  const int smallest = static_cast<int>(ceil_div(tiles, warps * most_slots));
  if (warps < 4) return smallest == 1 ? std::vector{1} : std::vector<int>{};
  std::vector<int> sizes = {smallest};
  for (const int size : {2, 3, 4, 6, 8, 16, 32, 64, 128}) {
    const bool keeps_warps_busy = tiles >= int64_t{2} * size * warps;
    if (size > smallest && size <= 8 * smallest && keeps_warps_busy) sizes.push_back(size);
  }
  return sizes;
}

StripPass make_pass(const Problem& problem, const Gpu& gpu, const Config& config) {
  StripGeometry geometry(problem, gpu, config);
  // With two teams or more for each matrix, some always wait for a panel. The kernel changes only where a
  // size class's would, so that it can be warmed for any batch size.
  geometry.stages_early = geometry.factors && (geometry.largest.strips == 1 ||
                                               geometry.resident_teams < 2 * class_batch(problem.batch));
  return {geometry.factors ? factor_strips : reflect_strips, problem, geometry, config.params.at("depth")};
}

double microseconds(const StripGeometry& geometry, int depth, int64_t batch) {
  return strip_microseconds(geometry, batch, window_size(geometry, depth, batch));
}

// The peeled columns fit a strip that is held as the main pass's are, only narrower.
std::pair<Problem, Config> peeled_part(Problem problem, Config config) {
  problem.n = config.params.at("peel");
  config.params["peel"] = 0;
  config.params["panel_width"] = kTileRows;
  config.params.erase("gram");
  return {problem, config};
}

std::vector<StripPass> passes(const Problem& problem, const Gpu& gpu, const Config& config) {
  StripPass main = make_pass(problem, gpu, config);
  if (main.geometry.peeled == 0) return {main};
  const auto [part, its_config] = peeled_part(problem, config);
  return {make_pass(part, gpu, its_config), main};
}

// Adds those that fit, and differ in more than name from another configuration.
void add_depths(const Problem& problem, const Gpu& gpu, Config config, std::vector<Config>& configs) {
  const StripGeometry geometry(problem, gpu, config);
  if (geometry.resident_teams == 0) return;
  if (geometry.peeled > 0) {
    const auto [part, its_config] = peeled_part(problem, config);
    if (StripGeometry(part, gpu, its_config).resident_teams == 0) return;
  }
  int64_t last_window = 0;
  for (const int depth : {1, 2}) {
    config.params["depth"] = depth;
    const int64_t window = window_size(geometry, depth, problem.batch);
    if (depth <= geometry.tasks && window != last_window) configs.push_back(config);
    last_window = window;
  }
}

// The columns of a last, narrow panel, if they are few enough to peel.
int peelable(const Problem& problem) {
  const int64_t reflectors = std::min(problem.m, problem.n);
  const auto odd = static_cast<int>(reflectors % kTileRows);
  return !takes_reflectors(problem) && reflectors > kTileRows && odd <= kMaxPeeled ? odd : 0;
}

bool may_use_gram(const Problem& problem) {
  return !takes_reflectors(problem) && problem.scalar == Scalar::kF32 && problem.m > 64 &&
         problem.n >= kTileRows;
}

void add_teams(const Problem& problem, const Gpu& gpu, int width, int peel, std::vector<Config>& configs) {
  for (const int warps : {1, 2, 4, 8}) {
    if (warps > 1 && (warps / 2) * kTileRows >= problem.m - peel) continue;
    for (const int team : team_sizes(problem, width, warps, peel)) {
      Config config{"strip", {{"panel_width", width}, {"warps", warps}, {"team", team}}};
      if (peelable(problem) > 0) config.params["peel"] = peel;
      add_depths(problem, gpu, config, configs);
      if (!may_use_gram(problem) || !gpu.has_fast_fp64 || warps < 4) continue;
      config.params["gram"] = 1;
      add_depths(problem, gpu, config, configs);
    }
  }
}

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  if (problem.m > int64_t{gpu.sm_count} * 4096) return {};
  std::vector<Config> configs;
  const int peel = peelable(problem);
  for (const int width : {32, 16}) {
    if (problem.scalar == Scalar::kF64 && width == 32) continue;
    add_teams(problem, gpu, width, 0, configs);
    if (peel > 0 && std::min(problem.m, problem.n) % width == peel)
      add_teams(problem, gpu, width, peel, configs);
  }
  return configs;
}

// A guarded schedule's full-range twin gets narrow strips, which leave it the registers for its splits.
Config narrowed_if_twin(const Problem& problem, Config config) {
  if (problem.rows == Rows::kMarked) config.params["panel_width"] = kTileRows;
  return config;
}

double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const StripGeometry geometry(problem, gpu, narrowed_if_twin(problem, config));
  const double main = microseconds(geometry, config.params.at("depth"), problem.batch);
  if (geometry.peeled == 0) return main;
  const auto [part, its_config] = peeled_part(problem, config);
  return estimate(part, gpu, its_config) + main;
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  return schedule_passes(passes(problem, gpu, narrowed_if_twin(problem, config)), gpu.isa);
}

// The store's layout depends only on the width, so Q may have other teams than the factorisation. No strip of
// Q waits for another, so all those of a matrix run together and share its V in the L2 cache.
std::optional<StripPass> q_pass(const Problem& orgqr, const Gpu& gpu, const Config& of_factors,
                                int64_t chosen_for_batch) {
  const auto pass = [&](const Problem& problem, const Config& config) {
    const StripGeometry geometry(problem, gpu, config, /*after_qr=*/true);
    return StripPass{reflect_strips, problem, geometry, geometry.tasks};
  };
  Problem typical = largest_of_class(orgqr);
  typical.batch = chosen_for_batch;
  const int peel = of_factors.get("peel");
  Problem unpeeled = typical;
  for (int64_t* size : {&unpeeled.m, &unpeeled.n, &unpeeled.reflectors}) *size -= peel;
  std::vector<Config> choices = configs(unpeeled, gpu);
  if (peel > 0)
    choices.push_back(of_factors);  // It has room for a peeled reflector, which the others may lack.
  for (Config& config : choices) config.params["peel"] = peel;
  std::erase_if(choices, [&](const Config& config) {
    return config.get("panel_width") != of_factors.get("panel_width") ||
           pass(typical, config).geometry.resident_teams == 0;
  });
  if (choices.empty()) return std::nullopt;
  return pass(orgqr, *std::ranges::min_element(choices, {}, [&](const Config& config) {
                const StripPass candidate = pass(typical, config);
                return microseconds(candidate.geometry, candidate.depth, typical.batch);
              }));
}

// `rest` of a qr, after a launch that factors its peeled columns into the workspace.
Schedule after_peeling(const Problem& problem, const Gpu& gpu, const Config& config, const Schedule& rest) {
  using Kind = Argument::Kind;
  auto [part, its_config] = peeled_part(geqrf_of_qr(problem), config);
  part.h = PeeledBatch::apart(part.m, config.get("peel"));
  part.tau_stride = part.h.batch_stride;
  Sequence sequence(problem);
  const Argument columns = sequence.temporary(part.h.batch_stride);
  const Argument taus{columns.kind, columns.value + part.m * part.n * size_bytes(value_type(part.scalar))};
  sequence.add(schedule_passes({make_pass(part, gpu, its_config)}, gpu.isa),
               {{Kind::kOutput, columns}, {Kind::kTau, taus}});
  sequence.add(rest, {{Kind::kOperand, columns}});
  return sequence.finish();
}

std::optional<Schedule> qr_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Config own = narrowed_if_twin(problem, config);
  std::vector passes = {make_pass(problem, gpu, own)};
  // With a single strip, only qr needs the shared memory to publish it.
  if (passes[0].geometry.resident_teams == 0) return std::nullopt;
  if (problem.mode != QrMode::kR) {
    Problem orgqr = orgqr_of_qr(problem);
    orgqr.positive = problem.positive;
    const std::optional<StripPass> second = q_pass(orgqr, gpu, own, typical_batch(problem, gpu, config));
    if (!second) return std::nullopt;
    passes.push_back(*second);
  }
  const Schedule strips = with_room_for_signs(problem, [&](const Problem& part) {
    passes[0].problem = part;
    return schedule_passes(passes, gpu.isa);
  });
  return own.get("peel") > 0 ? after_peeling(problem, gpu, own, strips) : strips;
}

std::optional<double> q_estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  const std::optional<StripPass> pass =
      q_pass(orgqr_of_qr(problem), gpu, config, typical_batch(problem, gpu, config));
  if (!pass) return std::nullopt;
  return microseconds(pass->geometry, pass->depth, problem.batch);
}

}  // namespace

Template strip_template() {
  return {.name = "strip",
          .configs = configs,
          .estimate_microseconds = estimate,
          .schedule = schedule,
          .qr_schedule = qr_schedule,
          .has_size_classes = true,
          .q_microseconds = q_estimate};
}

}  // namespace qrjit::templates
