#include "templates/catalog.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/core/error.h"
#include "templates/compose/compositions.h"
#include "templates/compose/row_guard.h"
#include "templates/size_class.h"
#include "templates/template.h"

namespace qrjit::templates {
namespace {

using codegen::Infeasible;

// The cost model is rarely wrong by more than this, so slower-looking configurations are not worth timing.
constexpr double kSearchMargin = 2;

// Beyond these, a batch fills any GPU many times over.
constexpr int64_t kLargestTypicalBatch = 4096;
constexpr int64_t kMostTypicalElements = int64_t{1} << 30;

const std::vector<Template>& all_templates() {
  static const std::vector<Template> templates = {registers_template(), thin_template(),   flat_template(),
                                                  strip_template(),     wide_template(),   narrow_template(),
                                                  blocked_template(),   general_template()};
  return templates;
}

template <class Range, class Spell>
std::string join(const Range& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

const Template& find_template(const std::string& name) {
  for (const Template& entry : all_templates()) {
    if (entry.name == name) return entry;
  }
  throw Infeasible("there is no template '" + name + "'; the templates are " +
                   join(all_templates(), [](const Template& entry) { return entry.name; }));
}

std::string spell_problem(const Problem& problem) {
  return std::to_string(problem.m) + "x" + std::to_string(problem.n) + (problem.complex ? " complex" : "") +
         (problem.scalar == Scalar::kF32 ? " FP32" : " FP64") + " matrices" +
         (problem.pivoting ? " with pivoting" : "") + " on this GPU";
}

Problem with_batch(Problem problem, int64_t batch) {
  problem.batch = batch;
  return problem;
}

bool is_meant_for(const Template& entry, const Problem& problem) {
  if (entry.name == "registers") return !needs_general_template(problem);
  return (entry.name == "general") == is_general(problem);
}

// These parameters are left out where they are zero, so a configuration that lacks only them is complete.
bool adds_only_options(const Config& partial, Config config) {
  for (const char* key : {"gram", "fold", "tsqr"}) {
    if (!partial.params.contains(key)) config.params.erase(key);
  }
  return config == partial;
}

// The configurations offered for this batch size that agree with `partial`: only that one if it is
// complete. Never empty.
std::vector<Config> offered_configs(const Problem& problem, const Gpu& gpu, const Config& partial) {
  std::vector<Config> configs;
  for (const Template& entry : all_templates()) {
    if (!partial.name.empty() && &entry != &find_template(partial.name)) continue;
    if (!is_meant_for(entry, problem)) continue;
    if (problem.size_class && !entry.has_size_classes) continue;
    const std::vector<Config> own = entry.configs(largest_of_class(configured_part(problem)), gpu);
    configs.insert(configs.end(), own.begin(), own.end());
  }
  if (configs.empty()) {
    throw Infeasible(
        (partial.name.empty() ? "no template takes " : "template '" + partial.name + "' does not take ") +
        (problem.size_class ? "a size class of " : "") + spell_problem(problem));
  }
  for (const auto& fixed : partial.params) {
    std::set<int> allowed;
    std::set<std::string> owners;
    for (const Config& config : configs) {
      if (config.params.contains(fixed.first)) owners.insert(config.name);
    }
    std::erase_if(configs, [&](const Config& config) {
      if (!owners.contains(config.name)) return true;
      allowed.insert(config.get(fixed.first));
      return config.get(fixed.first) != fixed.second;
    });
    if (!configs.empty()) continue;
    const std::string name = fixed.first == "panel_width" ? "panel width" : "parameter " + fixed.first;
    if (allowed.empty()) throw Infeasible("there is no " + name + " for " + spell_problem(problem));
    throw Infeasible(name + " cannot be " + std::to_string(fixed.second) + " for " + spell_problem(problem) +
                     "; it can be " + join(allowed, [](int value) { return std::to_string(value); }));
  }
  if (std::ranges::none_of(configs, [&](const Config& config) { return adds_only_options(partial, config); }))
    return configs;
  if (std::ranges::count(configs, partial) == 0)
    throw Infeasible("that configuration does not fit " + spell_problem(problem));
  return {partial};
}

// A template leaves out settings that gain nothing at a batch size. They still run, if they are asked for.
std::vector<Config> configs_at_any_batch(const Problem& problem, const Gpu& gpu, const Config& partial) {
  try {
    return offered_configs(problem, gpu, partial);
  } catch (const Infeasible&) {
    for (int64_t batch = 1; !partial.params.empty() && batch <= kLargestTypicalBatch;
         batch += 1 + batch / 8) {
      try {
        return offered_configs(with_batch(problem, batch), gpu, partial);
      } catch (const Infeasible&) {
        continue;
      }
    }
    throw;
  }
}

Problem in_class_of(const Config& config, Problem problem) {
  problem.size_class = class_of(config, problem);
  return problem;
}

std::vector<Config> matching_configs(const Problem& problem, const Gpu& gpu, const Config& partial) {
  const Problem classed = in_class_of(partial, problem);
  std::vector<Config> configs = configs_at_any_batch(classed, gpu, with_class(partial, std::nullopt));
  for (Config& config : configs) config = with_class(config, classed.size_class);
  return configs;
}

using Ranking = std::vector<std::pair<double, Config>>;

Ranking rank_by_estimate(const Problem& problem, const Gpu& gpu, const std::vector<Config>& configs) {
  Ranking ranking;
  for (const Config& config : configs)
    ranking.emplace_back(estimate_microseconds(problem, gpu, config), config);
  std::stable_sort(ranking.begin(), ranking.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  return ranking;
}

// The problem and the configuration of a twin from another template. Neither depends on the batch, which may
// not change a result's bits. The usual twin takes a size class, so that it is not compiled for each shape.
std::pair<Problem, Config> foreign_twin(Problem part, const Gpu& gpu, const Config& config) {
  const Template& entry = find_template(config.name);
  Problem first = part;  // What configurations are chosen for.
  first.full_range = false;
  first.rows = Rows::kUnmarked;
  first.batch = typical_batch(first, gpu, config);
  Problem exact = part;
  exact.size_class.reset();
  if (!part.size_class) first.size_class = part.size_class = {class_size(part.m), class_size(part.n)};
  const Config usual = complete_config(first, gpu, with_class(*entry.twin, part.size_class));
  if (!entry.single_twin || part.operation != Operation::kGeqrf) return {part, usual};

  const Config single = complete_config(with_batch(exact, 1), gpu, *entry.single_twin);
  const bool is_quicker = estimate_microseconds(with_batch(exact, first.batch), gpu, single) <
                          estimate_microseconds(with_batch(part, first.batch), gpu, usual);
  return is_quicker ? std::pair{exact, single} : std::pair{part, usual};
}

// What `make` gives for a part of a guarded schedule, from the template that serves that part.
template <class Make>
Schedule from_its_template(const Problem& part, const Gpu& gpu, const Config& config, const Make& make) {
  const Template& entry = find_template(config.name);
  const bool is_foreign = part.full_range && entry.twin &&
                          std::ranges::count(entry.configs(largest_of_class(configured_part(part)), gpu),
                                             with_class(config, std::nullopt)) == 0;
  if (!is_foreign) return make(entry, part, config);
  const auto [twin, its_config] = foreign_twin(part, gpu, config);
  return make(find_template(its_config.name), twin, its_config);
}

Schedule compose(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Template& entry = find_template(config.name);
  if (is_general(problem)) return entry.schedule(problem, gpu, config);
  const auto configured = [&] {
    return guard_rows(configured_part(problem), [&](const Problem& part) {
      return from_its_template(part, gpu, config,
                               [&](const Template& its, const Problem& its_part, const Config& its_config) {
                                 return its.schedule(its_part, gpu, its_config);
                               });
    });
  };
  const Planner by_cost_model = [&](const Problem& part) {
    return compose(part, gpu,
                   complete_config(with_batch(part, typical_batch(problem, gpu, config)), gpu,
                                   with_class({}, part.size_class)));
  };
  if (problem.operation == Operation::kLeastSquares) {
    const std::optional<Schedule> own = entry.least_squares_schedule != nullptr
                                            ? entry.least_squares_schedule(problem, gpu, config)
                                            : std::nullopt;
    return own ? *own : compose_least_squares(problem, gpu, configured(), by_cost_model);
  }
  if (problem.operation != Operation::kQr) return configured();

  if (const auto own =
          entry.qr_schedule != nullptr ? entry.qr_schedule(problem, gpu, config) : std::nullopt) {
    return guard_rows(problem, [&](const Problem& part) {
      if (part.rows == problem.rows && !part.full_range) return *own;
      return from_its_template(part, gpu, config,
                               [&](const Template& its, const Problem& its_part, const Config& its_config) {
                                 return its.qr_schedule(its_part, gpu, its_config).value();
                               });
    });
  }
  if (!problem.positive) return compose_qr(problem, gpu, configured(), by_cost_model);
  Problem plain = problem;
  plain.positive = false;
  return compose_positive_qr(problem, gpu, compose(plain, gpu, config));
}

}  // namespace

std::vector<std::string> template_names() {
  std::vector<std::string> names;
  for (const Template& entry : all_templates()) names.push_back(entry.name);
  return names;
}

bool has_size_classes(const std::string& template_name) {
  return find_template(template_name).has_size_classes;
}

Problem configured_part(const Problem& problem) {
  if (is_general(problem)) return problem;
  if (problem.operation == Operation::kQr) return geqrf_of_qr(problem);
  return problem.operation == Operation::kLeastSquares ? geqrf_of_least_squares(problem) : problem;
}

Config complete_config(const Problem& problem, const Gpu& gpu, const Config& partial) {
  return rank_by_estimate(problem, gpu, matching_configs(problem, gpu, partial)).front().second;
}

std::vector<Config> candidate_configs(const Problem& problem, const Gpu& gpu) {
  const Ranking ranking = rank_by_estimate(problem, gpu, matching_configs(problem, gpu, {}));
  std::vector<Config> candidates;
  for (const auto& [microseconds, config] : ranking) {
    if (microseconds <= kSearchMargin * ranking.front().first) candidates.push_back(config);
  }
  return candidates;
}

double estimate_microseconds(const Problem& problem, const Gpu& gpu, const Config& config) {
  return find_template(config.name)
      .estimate_microseconds(largest_of_class(configured_part(in_class_of(config, problem))), gpu, config);
}

std::optional<double> q_microseconds(const Problem& qr, const Gpu& gpu, const Config& config) {
  const Template& entry = find_template(config.name);
  return entry.q_microseconds != nullptr ? entry.q_microseconds(qr, gpu, config) : std::nullopt;
}

int64_t typical_batch(const Problem& problem, const Gpu& gpu, const Config& config) {
  constexpr double kAsGood = 1.02;
  if (problem.known_typical_batch > 0) return problem.known_typical_batch;
  const Template& entry = find_template(config.name);
  const Problem largest_problem = largest_of_class(configured_part(problem));
  std::map<int64_t, double> regrets;
  for (int64_t batch = 1; batch <= kLargestTypicalBatch; batch *= 4) {
    const Problem part = with_batch(largest_problem, batch);
    const double own = entry.estimate_microseconds(part, gpu, config);
    double best = own;
    for (const Config& other : entry.configs(part, gpu))
      best = std::min(best, entry.estimate_microseconds(part, gpu, other));
    regrets[batch] = own / best;
    if (largest_problem.m * largest_problem.n > kMostTypicalElements / (4 * batch)) break;
  }
  const double least =
      std::ranges::min_element(regrets, {}, [](const auto& at) { return at.second; })->second;
  const int64_t largest = regrets.rbegin()->first;
  std::erase_if(regrets, [&](const auto& at) { return at.second > kAsGood * least; });
  // Of equals the larger wins, since a choice for few matrices costs many more than the reverse. But what
  // suits only short batches is mostly used for one matrix.
  return regrets.contains(1) && !regrets.contains(largest) ? 1 : regrets.rbegin()->first;
}

Schedule make_schedule(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Config checked = matching_configs(problem, gpu, config).front();
  if (checked != config) throw Infeasible("the configuration of '" + config.name + "' is incomplete");
  Problem classed = in_class_of(config, problem);
  // Each kernel for Q, and each twin, would ask for it.
  if (problem.operation == Operation::kQr && find_template(config.name).q_microseconds != nullptr)
    classed.known_typical_batch = typical_batch(classed, gpu, config);
  return with_own_clearing(with_row_marks(classed, gpu, compose(classed, gpu, config)));
}

}  // namespace qrjit::templates
