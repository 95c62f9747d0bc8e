#include "runtime/tuning/search.h"

#include <algorithm>
#include <cmath>
#include <ctime>

#include "codegen/core/error.h"
#include "runtime/base/errors.h"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/planning/planner.h"
#include "runtime/planning/shortlist.h"
#include "templates/catalog.h"

namespace qrjit::runtime {
namespace {

using cache::Measurement;

static_assert(static_cast<int>(Outcome::kDropped) == static_cast<int>(Measurement::Outcome::kDropped) &&
              static_cast<int>(Outcome::kWrong) == static_cast<int>(Measurement::Outcome::kWrong));

constexpr double kNearTie = 1.02;
constexpr double kClearLoser = 1.3;
// A full timing takes about this long, within the limits on its runs.
constexpr double kTimingMicroseconds = 5000;
constexpr double kMinRuns = 3;
constexpr double kMaxRuns = 25;
constexpr auto kSaveInterval = std::chrono::seconds(1);

const Measurement* find_timed(const std::vector<Measurement>& candidates, const std::string& config) {
  const auto found = std::ranges::find(candidates, config, &Measurement::config);
  return found != candidates.end() && found->outcome == Measurement::Outcome::kTimed ? &*found : nullptr;
}

}  // namespace

std::vector<Contender> contenders(const Device& device, const Problem& problem, const SweepOptions& options) {
  const PlanRequest request{problem, {.portable = options.portable, .range = options.range}};
  std::vector<Contender> found;
  for (const UserTuning* tuning : {static_cast<UserTuning*>(nullptr), &device.session().tuning}) {
    Blueprint plan = make_blueprint(device.gpu(), request, tuning);
    if (found.empty() ||
        (plan.info.source == PlanSource::kTuned && found.front().config != plan.info.config)) {
      found.push_back({plan.info.config, std::move(plan.schedule)});
    }
  }
  const templates::Problem shape = template_problem(problem, options.range);
  const templates::Gpu gpu = template_gpu(device.gpu(), options.portable);
  for (const Estimate& estimate :
       shortlist(shape, gpu, options.max_candidates > 0 ? options.max_candidates : kShortlistLength)) {
    const std::string config = format_config(estimate.config);
    if (std::ranges::count(found, config, &Contender::config) > 0) continue;
    found.push_back({config, templates::make_schedule(shape, gpu, estimate.config)});
  }
  return found;
}

const Measurement* leader(const std::vector<Measurement>& candidates, const std::string& incumbent) {
  const Measurement* fastest = nullptr;
  for (const Measurement& candidate : candidates) {
    if (candidate.outcome != Measurement::Outcome::kTimed) continue;
    if (fastest == nullptr || candidate.microseconds < fastest->microseconds) fastest = &candidate;
  }
  const Measurement* holder = find_timed(candidates, incumbent);
  return holder != nullptr && fastest != nullptr && holder->microseconds <= kNearTie * fastest->microseconds
             ? holder
             : fastest;
}

Search::Search(const Device& device, const Problem& problem, const SweepOptions& options,
               std::vector<Contender> contenders, CompileAhead& ahead)
    : session_(device.session()),
      problem_(problem),
      options_(options),
      incumbent_(contenders.front().config) {
  record_ = {.key = tuning_key(device.gpu(), problem, options.portable, options.range),
             .generator = generator_id(),
             .default_config = contenders.front().config};
  if (const std::optional<cache::TuningRecord> earlier = session_.tuning.find(record_.key)) {
    // The earlier winner serves until this sweep has its own. Another build's times mean nothing here.
    record_.best_config = earlier->best_config;
    if (std::ranges::count(contenders, earlier->best_config, &Contender::config) > 0)
      incumbent_ = earlier->best_config;
    if (earlier->generator == record_.generator && !options.restart) {
      record_.candidates = earlier->candidates;
      record_.complete = earlier->complete;
    }
  }
  // An earlier sweep may have had a longer shortlist, and any of its candidates can still win.
  for (const Measurement& measured : record_.candidates) {
    if (measured.outcome == Measurement::Outcome::kTimed &&
        std::ranges::count(contenders, measured.config, &Contender::config) == 0) {
      const PlanRequest pinned{
          problem, {.config = measured.config, .portable = options.portable, .range = options.range}};
      contenders.push_back({measured.config, make_blueprint(device.gpu(), pinned, nullptr).schedule});
    }
  }
  for (Contender& contender : contenders) {
    record_.complete = record_.complete && is_measured(contender.config);
    entrants_.push_back({std::move(contender)});
  }
  if (finished()) return;
  // What has been measured may still be needed as the winner, and is then compiled on demand.
  for (Entrant& entrant : entrants_) {
    for (const codegen::KernelSource& source : entrant.schedule.kernels) {
      entrant.kernels.push_back(is_measured(entrant.config)
                                    ? std::make_shared<PendingKernel>(session_, source)
                                    : ahead.add(source));
    }
  }
}

bool Search::finished() const { return record_.complete; }

void Search::run(TestBench& bench, Clock::time_point deadline) {
  bench.prepare(problem_);
  saved_at_ = Clock::now();
  bool out_of_time = false;
  bool complete = true;
  try {
    for (const Entrant& entrant : entrants_) {
      if (is_measured(entrant.config)) continue;
      if (out_of_time) {
        complete = false;
        break;
      }
      measure(bench, entrant);
      // A winner must not replace an incumbent that has not had its turn.
      out_of_time = Clock::now() >= deadline && is_measured(incumbent_);
      if (Clock::now() - saved_at_ > kSaveInterval) save();
    }
    crown_winner(bench);
  } catch (...) {
    save();
    throw;
  }
  record_.complete = complete;
  save();
  entrants_.clear();
}

SweepResult Search::result() const {
  SweepResult result{
      .problem = problem_, .default_config = record_.default_config, .complete = record_.complete};
  if (const Measurement* usual = find_timed(record_.candidates, record_.default_config)) {
    result.default_microseconds = usual->microseconds;
  }
  if (const Measurement* best = find_timed(record_.candidates, record_.best_config)) {
    result.best_config = best->config;
    result.best_microseconds = best->microseconds;
  }
  for (const auto& [config, outcome, microseconds] : record_.candidates) {
    const auto failure = failures_.find(config);
    result.candidates.push_back({config, static_cast<Outcome>(outcome), microseconds,
                                 failure == failures_.end() ? "" : failure->second});
  }
  return result;
}

bool Search::is_measured(const std::string& config) const {
  return std::ranges::count(record_.candidates, config, &Measurement::config) > 0;
}

Program Search::load(const Entrant& entrant) const {
  Program::Kernels kernels;
  for (const std::shared_ptr<PendingKernel>& kernel : entrant.kernels)
    kernels.emplace_back(kernel, &kernel->load());
  return {*session_.backend, problem_, entrant.schedule, std::move(kernels)};
}

Candidate Search::trial(TestBench& bench, const Entrant& entrant) const {
  const Program program = load(entrant);
  const double rough = bench.microseconds(program, 2);  // A first launch may be slow.
  const Measurement* fastest = leader(record_.candidates, "");
  const bool must_be_timed = entrant.config == record_.default_config || entrant.config == incumbent_;
  if (!must_be_timed && fastest != nullptr && rough > kClearLoser * fastest->microseconds) {
    return {entrant.config, Outcome::kDropped, rough};
  }
  const std::string failure = bench.verify(program, CheckDepth::kProbe);
  if (!failure.empty()) return {entrant.config, Outcome::kWrong, 0, failure};
  const auto runs = static_cast<int>(std::clamp(kTimingMicroseconds / rough, kMinRuns, kMaxRuns));
  return {entrant.config, Outcome::kTimed, bench.microseconds(program, runs)};
}

void Search::measure(TestBench& bench, const Entrant& entrant) {
  // A fault may have ruined the context, so it ends the sweep. Noting it lets the next one get past it.
  const auto fault = [&](ErrorCode code, const std::string& cause) {
    note({entrant.config, Outcome::kWrong, 0, cause});
    return Error(code, entrant.config + " failed on " + record_.key.problem + ": " + cause);
  };
  Candidate candidate;
  try {
    candidate = trial(bench, entrant);
  } catch (const codegen::Infeasible&) {
    return;
  } catch (const codegen::InternalError& error) {
    throw fault(ErrorCode::kInternal, error.what());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDevice) throw;
    throw fault(error.code(), error.what());
  }
  note(candidate);
}

void Search::crown_winner(TestBench& bench) {
  while (const Measurement* best = leader(record_.candidates, incumbent_)) {
    const std::string config = best->config;
    const auto entrant = std::ranges::find(entrants_, config, &Entrant::config);
    const std::string failure = bench.verify(load(*entrant), CheckDepth::kFull);
    if (failure.empty()) {
      record_.best_config = config;
      for (const std::shared_ptr<PendingKernel>& kernel : entrant->kernels) kernel->keep_in_cache();
      return;
    }
    note({config, Outcome::kWrong, 0, failure});
  }
}

void Search::note(const Candidate& candidate) {
  constexpr double kStepsPerMicrosecond = 100;
  const double rounded = std::ceil(candidate.microseconds * kStepsPerMicrosecond) / kStepsPerMicrosecond;
  std::erase_if(record_.candidates, [&](const Measurement& old) { return old.config == candidate.config; });
  record_.candidates.push_back(
      {candidate.config, static_cast<Measurement::Outcome>(candidate.outcome), rounded});
  if (candidate.outcome == Outcome::kWrong) {
    failures_[candidate.config] = candidate.failure;
    if (record_.best_config == candidate.config) record_.best_config.clear();
    warn("WRONG RESULT from " + candidate.config + " on " + record_.key.problem + ": " + candidate.failure +
         "; this is a bug in qrjit, please report it");
  }
  if (options_.on_candidate) options_.on_candidate(problem_, candidate);
}

void Search::save() {
  record_.unix_seconds = std::time(nullptr);
  session_.tuning.save(record_);
  saved_at_ = Clock::now();
}

}  // namespace qrjit::runtime
