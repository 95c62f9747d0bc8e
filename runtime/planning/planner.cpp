#include "runtime/planning/planner.h"

#include <algorithm>
#include <optional>

#include "codegen/core/error.h"
#include "runtime/base/errors.h"
#include "runtime/base/fork_guard.h"
#include "runtime/base/text.h"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/planning/problem.h"
#include "runtime/planning/retired.h"
#include "runtime/planning/rule.h"
#include "runtime/planning/session.h"
#include "runtime/planning/size_classes.h"
#include "templates/address_table.h"
#include "templates/catalog.h"
#include "templates/compose/compositions.h"
#include "templates/size_class.h"

namespace qrjit::runtime {
namespace {

using templates::Config;

struct Choice {
  Config config;
  PlanSource source;
};

Config pinned_config(const PlanOptions& options) {
  Config config = parse_config(options.config);
  const std::vector<std::string> names = templates::template_names();
  if (!config.name.empty() && std::ranges::count(names, config.name) == 0 &&
      !released_names().contains(config.name)) {
    throw invalid_argument("unknown template '" + config.name + "': the templates are " + join(names, ", "));
  }
  if (options.panel_width < 0) {
    throw invalid_argument("the panel width is " + std::to_string(options.panel_width) +
                           ", and must be positive");
  }
  if (options.panel_width > 0 &&
      config.params.emplace("panel_width", options.panel_width).first->second != options.panel_width) {
    throw invalid_argument("the panel width " + std::to_string(options.panel_width) +
                           " contradicts the configuration " + options.config);
  }
  return config;
}

// The table and the rule know only geqrf. The registers template does a tiny qr in one kernel, where another
// adds a launch for Q. On an H100 that is worth saving up to 32 rows. Least squares saves four launches.
std::optional<Config> better_for_qr(const templates::Problem& problem, const templates::Gpu& gpu,
                                    const Config& usual) {
  constexpr const char* kWholeQr = "registers";
  const bool saves_enough = problem.operation == templates::Operation::kLeastSquares ||
                            (problem.operation == templates::Operation::kQr && problem.m <= 32);
  if (!saves_enough || usual.name == kWholeQr) return std::nullopt;
  std::optional<Config> config = if_it_still_fits(problem, gpu, kWholeQr);
  if (config && templates::make_schedule(problem, gpu, *config).kernels.size() > 1) config.reset();
  return config;
}

// Nor do they know what Q costs, which also depends on the configuration. So a slower geqrf may make a faster
// qr. No geqrf is taken to be faster than the usual one, and no Q twice as fast. Only each template's first
// rival is tried, since an estimate of Q takes a good part of a millisecond.
std::optional<Config> better_for_q(const templates::Problem& problem, const templates::Gpu& gpu,
                                   const Config& usual, const std::vector<Estimate>& ranking) {
  constexpr double kClearGain = 0.97;
  const std::optional<double> usual_q = templates::q_microseconds(problem, gpu, usual);
  if (!usual_q) return std::nullopt;
  const auto listed = std::ranges::find(ranking, usual, &Estimate::config);
  const double least = (listed != ranking.end() ? *listed : ranking.front()).microseconds;
  double to_beat = kClearGain * (least + *usual_q);
  std::optional<Config> better;
  std::set<std::string> tried;
  for (const auto& [config, microseconds] : ranking) {
    const double geqrf = std::max(least, microseconds);
    if (config == usual || geqrf + *usual_q / 2 >= to_beat || !tried.insert(config.name).second) continue;
    const std::optional<double> q = templates::q_microseconds(problem, gpu, config);
    if (!q || geqrf + *q >= to_beat) continue;
    to_beat = geqrf + *q;
    better = config;
  }
  return better;
}

Choice exact_choice(const templates::Problem& whole, const templates::Gpu& gpu) {
  const templates::Problem part = templates::configured_part(whole);
  const Rule& rule = shipped_rule();
  if (!rule.applies_to(part, gpu)) {
    const Config usual = templates::complete_config(part, gpu);
    return {better_for_qr(whole, gpu, usual).value_or(usual), PlanSource::kRule};
  }
  const bool forms_q = whole.operation == templates::Operation::kQr && whole.q_columns() > 0;
  const std::optional<Config> shipped = if_it_still_fits(part, gpu, rule.measured_best(part, gpu));
  const std::vector<Estimate> ranking =
      forms_q || !shipped ? rule.ranking(part, gpu) : std::vector<Estimate>();
  const Choice usual =
      shipped ? Choice{*shipped, PlanSource::kShipped} : Choice{ranking.front().config, PlanSource::kRule};
  std::optional<Config> better = better_for_qr(whole, gpu, usual.config);
  if (!better && forms_q) better = better_for_q(whole, gpu, usual.config, ranking);
  return better ? Choice{*better, PlanSource::kRule} : usual;
}

Choice choice_at_next_batch(templates::Problem whole, const templates::Gpu& gpu,
                            const std::set<int64_t>& batches) {
  const int64_t batch = whole.batch;
  whole.batch = *batches.lower_bound(std::min(batch, *batches.rbegin()));
  const Choice choice = exact_choice(whole, gpu);
  return {choice.config, whole.batch == batch ? choice.source : PlanSource::kRule};
}

bool is_in_table(const templates::Problem& part, const templates::Gpu& gpu) {
  return shipped_rule().applies_to(part, gpu) && !shipped_rule().measured_best(part, gpu).empty();
}

// Text that is no configuration stays as it is.
std::string up_to_date(const std::string& text, const templates::Problem& problem,
                       const templates::Gpu& gpu) {
  try {
    return text.empty() ? text : format_config(without_retired(parse_config(text), problem, gpu));
  } catch (const Error&) {
    return text;
  }
}

Choice choose(const GpuInfo& info, const PlanRequest& request, const Config& pinned,
              const UserTuning* tuning) {
  const templates::Problem whole = template_problem(request.problem, request.options.range);
  const templates::Problem problem = templates::configured_part(whole);
  const templates::Gpu gpu = template_gpu(info, request.options.portable);
  if (pinned != Config{}) {
    const Config live = without_retired(pinned, problem, gpu);
    if (live != Config{}) return {templates::complete_config(problem, gpu, live), PlanSource::kPinned};
  }

  if (tuning != nullptr) {
    const std::string tuned =
        up_to_date(tuning->best_config(
                       tuning_key(info, request.problem, request.options.portable, request.options.range)),
                   problem, gpu);
    if (auto config = if_it_still_fits(problem, gpu, tuned)) return {*config, PlanSource::kTuned};
    if (!tuned.empty()) {
      warn("the tuned configuration " + tuned + " no longer fits " + format_shape(request.problem) +
           ": sweep it again");
    }
    if (tuning->wants_size_classes()) {
      const std::set<int64_t> batches = exact_batches(whole, gpu);
      if (!batches.empty()) return choice_at_next_batch(whole, gpu, batches);
      if (auto config = classed_config(whole, gpu); config && !is_in_table(problem, gpu))
        return {*config, PlanSource::kRule};
    }
  }
  return exact_choice(whole, gpu);
}

}  // namespace

std::optional<Config> if_it_still_fits(const templates::Problem& problem, const templates::Gpu& gpu,
                                       const std::string& text) {
  if (text.empty()) return std::nullopt;
  try {
    Config config = templates::complete_config(problem, gpu, pinned_config({.config = text}));
    templates::make_schedule(problem, gpu, config);
    return config;
  } catch (const codegen::Infeasible&) {
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::set<int64_t> exact_batches(const templates::Problem& problem, const templates::Gpu& gpu) {
  const Rule& rule = shipped_rule();
  if (!rule.applies_to(templates::configured_part(problem), gpu) ||
      std::max(problem.m, problem.n) > kAlwaysClassed)
    return {};
  std::set<int64_t> batches;
  for (const Rule::MeasuredShape& measured : rule.shapes) {
    if (measured.shape.m == problem.m && measured.shape.n == problem.n) batches.insert(measured.shape.batch);
  }
  for (int64_t batch = 1; !batches.empty() && templates::class_batch(batch) == batch; batch *= 2)
    batches.insert(batch);
  return batches;
}

std::optional<Config> classed_config(templates::Problem problem, const templates::Gpu& gpu) {
  if (templates::needs_general_template(problem)) return std::nullopt;
  const templates::SizeClass size_class = usual_class(problem);
  const int64_t size = std::max(size_class.rows, size_class.columns);
  if (size > kLargestClass) return std::nullopt;
  problem.size_class = size_class;
  const Config usual = exact_choice(templates::largest_of_class(problem), gpu).config;
  const bool has_classes = templates::has_size_classes(usual.name);
  if (size > kAlwaysClassed &&
      (!has_classes || templates::estimate_microseconds(templates::largest_of_class(problem), gpu, usual) >
                           kRepaysExactMicroseconds)) {
    return std::nullopt;
  }
  if (has_classes) return templates::with_class(usual, size_class);
  if (templates::is_general(problem)) return std::nullopt;
  return templates::complete_config(problem, gpu, templates::with_class({}, size_class));
}

Blueprint make_blueprint(const GpuInfo& gpu, const PlanRequest& request, const UserTuning* tuning) {
  const ForkGuard guard;
  require_supported(gpu);
  const Problem problem = resolve(request.problem);
  const Config pinned = pinned_config(request.options);
  const templates::Problem shape = template_problem(problem, request.options.range, request.listed);
  const templates::Gpu target = template_gpu(gpu, request.options.portable);
  Blueprint blueprint{.problem = problem};
  if (is_empty(problem)) return blueprint;

  try {
    if (templates::is_trivial(shape)) {
      blueprint.schedule = templates::trivial_schedule(shape, target);
    } else {
      const auto [config, source] = choose(gpu, {problem, request.options}, pinned, tuning);
      blueprint.schedule = templates::make_schedule(shape, target, config);
      blueprint.info = {.config = format_config(config), .source = source};
      blueprint.estimated_microseconds = templates::estimate_microseconds(shape, target, config);
    }
  } catch (const codegen::Infeasible& error) {
    throw Error(ErrorCode::kInfeasible,
                "no plan for " + format_request(request) + " on " + gpu.name + ": " + error.what());
  }
  if (request.listed) blueprint.schedule.kernels.push_back(templates::address_table_kernel(target.isa));
  if (const auto status_bytes = static_cast<int64_t>(spans(problem).status_bytes); status_bytes > 0) {
    int64_t& bytes = blueprint.schedule.workspace_bytes;  // See Program::spare_status().
    bytes = (bytes + 3) / 4 * 4 + status_bytes;
  }
  blueprint.info.workspace_bytes = blueprint.schedule.workspace_bytes;
  blueprint.info.has_residuals = blueprint.schedule.has_residuals;
  blueprint.info.launches = static_cast<int>(blueprint.schedule.launches.size());
  for (const codegen::KernelSource& kernel : blueprint.schedule.kernels)
    blueprint.info.kernels.push_back(kernel.name);
  return blueprint;
}

Blueprint plan_in_session(Session& session, const PlanRequest& request) {
  const ForkGuard guard;
  Blueprint blueprint = make_blueprint(session.backend->gpu(), request, &session.tuning);
  session.recorder.record(request);
  session.settings.log("plan for " + format_request(request) + ": " + blueprint.info.config + " (" +
                       to_string(blueprint.info.source) + ")");
  return blueprint;
}

}  // namespace qrjit::runtime
