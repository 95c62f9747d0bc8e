// The general kernels' parameters, which are those of an operation's first factorisation:
//   panel_width  Columns in a strip.
//   lanes        Threads that share a column.
//   warps        In a block.
//   held         1 to keep a strip in registers, and not in memory.
// A tall pivoted matrix may instead have
//   bands        Blocks that share its rows.
// and a large unpivoted one the blocked template's parameters.

#include "templates/catalog.h"
#include "templates/general/kernels.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

using general::first_part;

Schedule in_strips(const Problem& part, const Gpu& gpu, const Config& config) {
  return (takes_reflectors(part) ? general::reflect_schedule : general::factor_schedule)(
      part, gpu, general::Geometry(part, gpu, config));
}

// The ways to do a geqrf, an orgqr or an ormqr, each named by a parameter that only it has.
const std::array<Template, 3>& ways() {
  static const std::array<Template, 3> all = {{
      {"lanes", general::strip_configs, general::strip_microseconds, in_strips},
      {"bands", general::banded_configs, general::banded_estimate, general::banded_schedule},
      {"team", general::blocked_configs, general::blocked_estimate, general::blocked_schedule},
  }};
  return all;
}

const Template& way_of(const Config& config) {
  return *std::ranges::find_if(ways(), [&](const Template& way) { return config.params.contains(way.name); });
}

std::vector<Config> configs(const Problem& problem, const Gpu& gpu) {
  std::vector<Config> all;
  for (const Template& way : ways())
    std::ranges::copy(way.configs(first_part(problem), gpu), std::back_inserter(all));
  return all;
}

double estimate(const Problem& problem, const Gpu& gpu, const Config& config) {
  return way_of(config).estimate_microseconds(first_part(problem), gpu, config);
}

Schedule part_schedule(const Problem& part, const Gpu& gpu, const Config& config) {
  return way_of(config).schedule(part, gpu, config);
}

Schedule schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  Schedule first = part_schedule(first_part(problem), gpu, config);
  // The later parts follow from the configuration, so that it fixes every bit whatever the batch size.
  const general::PartPlanner plan = [&](const Problem& part) {
    Problem typical = part;
    typical.batch = typical_batch(problem, gpu, config);
    // The real templates compile for each size, which only large parts repay.
    constexpr int64_t kLeastRealRows = 128;
    if (!is_general(part) && part.m >= kLeastRealRows && part.n > 0 && reflector_count(part) > 0)
      return make_schedule(part, gpu, complete_config(typical, gpu));
    return part_schedule(part, gpu, std::ranges::min(configs(typical, gpu), {}, [&](const Config& other) {
                           return estimate(typical, gpu, other);
                         }));
  };
  if (problem.operation == Operation::kQr) return general::qr_schedule(problem, gpu, first, plan);
  if (problem.operation == Operation::kLeastSquares)
    return general::least_squares_schedule(problem, gpu, first, plan);
  return first;
}

}  // namespace

Template general_template() {
  return {.name = "general", .configs = configs, .estimate_microseconds = estimate, .schedule = schedule};
}

}  // namespace qrjit::templates
