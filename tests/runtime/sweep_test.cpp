#include "runtime/planning/planner.h"
#include "runtime/tuning/search.h"
#include "tests/runtime/support.h"

namespace qrjit::test {
namespace {

using cache::Measurement;
using testing::HasSubstr;

class SweepTest : public Sandbox {
 protected:
  // In a new process, as it were.
  SweepResult sweep_small(SweepOptions options = {}) {
    options.max_candidates = 3;
    measured_ = 0;
    options.on_candidate = [this](const Problem&, const Candidate&) {
      if (++measured_ == interrupt_after_) throw std::range_error("interrupted");
    };
    return sweep(open_device(), {kSmall}, options).at(0);
  }

  static PlanInfo planned(const Problem& problem = kSmall) {
    return describe_plan(open_device().gpu(), problem);
  }

  int measured_ = 0;
  int interrupt_after_ = -1;
};

TEST_F(SweepTest, TheWinnerIsUsedFromThenOnAndOnlyItsKernelsAreKept) {
  EXPECT_NE(planned().source, PlanSource::kTuned);
  const SweepResult result = sweep_small();
  ASSERT_GE(result.candidates.size(), 2);
  EXPECT_TRUE(result.complete);
  EXPECT_EQ(result.candidates[0].config, result.default_config);
  EXPECT_GT(result.best_microseconds, 0);
  EXPECT_LE(result.best_microseconds, result.default_microseconds);

  set("QRJIT_NO_COMPILE", "1");
  const PlanInfo info = Plan(open_device(), kSmall).info();
  EXPECT_EQ(info.source, PlanSource::kTuned);
  EXPECT_EQ(info.config, result.best_config);
  EXPECT_EQ(list_cache().size(), info.kernels.size());
  EXPECT_NE(planned({.batch = 4, .m = 5, .n = 4}).source, PlanSource::kTuned);

  clear_cache();
  prune_cache(0);
  EXPECT_EQ(planned().source, PlanSource::kTuned);
}

TEST_F(SweepTest, QrAndLeastSquaresShareTheResultsOfTheirGeqrf) {
  const auto source = [](const char* text) {
    const PlanRequest request = parse_request(text);
    return describe_plan(open_device().gpu(), request.problem, request.options).source;
  };
  const Problem qr = parse_request("3x5x4 op=qr").problem;
  EXPECT_EQ(sweep(open_device(), {qr}, {.max_candidates = 2}).at(0).problem, runtime::resolve(qr));
  for (const char* text : {"3x5x4", "3x5x4 op=qr positive=1", "3x5x4 op=lstsq range=column"}) {
    EXPECT_EQ(source(text), PlanSource::kTuned) << text;
  }
  for (const char* text : {"3x5x4 range=full", "3x5x4 op=lstsq", "3x5x4 op=orgqr", "3x5x4 op=qr out=row"}) {
    EXPECT_NE(source(text), PlanSource::kTuned) << text;
  }
  sweep(open_device(), {parse_request("3x5x4 op=lstsq k=2").problem}, {.max_candidates = 2});
  EXPECT_EQ(source("3x5x4 op=lstsq"), PlanSource::kTuned);
  EXPECT_EQ(source("3x5x4 range=full"), PlanSource::kTuned);
}

TEST_F(SweepTest, OrgqrAndOrmqrAreSweptOnReflectorsOfTheirOwn) {
  for (const char* text : {"2100x5x4 op=orgqr k=3", "3x4x5 op=ormqr side=right in=col,5,0 tau_stride=0"}) {
    const Problem problem = parse_request(text).problem;
    const SweepResult result = sweep(open_device(), {problem}, {.max_candidates = 2}).at(0);
    for (const Candidate& candidate : result.candidates) EXPECT_EQ(candidate.failure, "") << text;
    EXPECT_EQ(planned(problem).source, PlanSource::kTuned) << text;
  }
}

TEST_F(SweepTest, ResumesAfterAnInterruptionOrAnExhaustedBudget) {
  interrupt_after_ = 1;
  EXPECT_THROW(sweep_small(), std::range_error);
  EXPECT_NE(planned().source, PlanSource::kTuned) << "nothing has passed the full contract yet";
  interrupt_after_ = -1;
  const int total = std::ssize(sweep_small().candidates);
  EXPECT_EQ(measured_, total - 1);
  EXPECT_TRUE(sweep_small().complete);
  EXPECT_EQ(measured_, 0);

  fs::remove_all(cache());
  EXPECT_FALSE(sweep_small({.budget_seconds = 1e-9}).complete);
  EXPECT_EQ(measured_, 1);
  EXPECT_TRUE(sweep_small().complete);
  EXPECT_EQ(measured_, total - 1);
  sweep_small({.restart = true});
  EXPECT_EQ(measured_, total);
}

TEST_F(SweepTest, AWrongCandidateNeverWinsAndAClearLoserIsDropped) {
  const Device device = open_device();
  // Long enough for the input to repeat, and the wrong candidate leaves out only the last matrix.
  const Problem problem = runtime::resolve({.batch = 1100, .m = 2, .n = 2});
  const auto schedule_for = [&](int64_t batch) {
    return runtime::make_blueprint(device.gpu(), {{.batch = batch, .m = 2, .n = 2}}, nullptr).schedule;
  };
  const auto repeated = [](templates::Schedule schedule, int times) {
    const std::vector<templates::Launch> once = schedule.launches;
    while (--times > 0) schedule.launches.insert(schedule.launches.end(), once.begin(), once.end());
    return schedule;
  };
  const SweepOptions options;
  runtime::CompileAhead ahead(device.session());
  runtime::Search search(device, problem, options,
                         {{"wrong", schedule_for(1099)},
                          {"right", schedule_for(1100)},
                          {"slow", repeated(schedule_for(1100), 30)}},
                         ahead);
  runtime::TestBench bench(device);
  const std::string log =
      standard_error_of([&] { search.run(bench, runtime::Search::Clock::time_point::max()); });

  EXPECT_THAT(log, HasSubstr("WRONG RESULT from wrong on 1100x2: matrix 1099"));
  const auto outcome = [](Outcome expected) { return testing::Field(&Candidate::outcome, expected); };
  EXPECT_THAT(
      search.result().candidates,
      testing::ElementsAre(outcome(Outcome::kWrong), outcome(Outcome::kTimed), outcome(Outcome::kDropped)));
  EXPECT_EQ(search.result().best_config, "right");
  EXPECT_THAT(standard_error_of([&] { EXPECT_NE(planned(problem).source, PlanSource::kTuned); }),
              HasSubstr("no longer fits"));
}

TEST_F(SweepTest, TimesDenseInput) {
  const Device device = open_device();
  const Problem problem = runtime::resolve({.batch = 20, .m = 4, .n = 4});
  runtime::TestBench bench(device);
  bench.prepare(problem);
  std::vector<float> dense(problem.batch * problem.m * problem.n);
  std::vector<float> timed = dense;
  generate_input(problem, {Family::kDense, 0}, dense.data());
  const Stream stream(device);
  device.copy(timed.data(), bench.timed_arguments().input, timed.size() * sizeof(float), stream.handle());
  device.synchronize(stream.handle());
  EXPECT_EQ(timed, dense);
}

TEST_F(SweepTest, ANearTieKeepsTheIncumbent) {
  using enum Measurement::Outcome;
  const std::vector<Measurement> times = {
      {"near", kTimed, 101.5}, {"far", kTimed, 103}, {"fastest", kTimed, 100}, {"wrong", kWrong, 1}};
  EXPECT_EQ(runtime::leader(times, "near")->config, "near");
  EXPECT_EQ(runtime::leader(times, "far")->config, "fastest");
  EXPECT_EQ(runtime::leader(times, "wrong")->config, "fastest");
}

TEST_F(SweepTest, TakesPaddedBroadcastAndInterleavedLayouts) {
  const std::vector<Problem> problems = {parse_request("3x5x4 in=row,4,0 out=col,15,5").problem,
                                         parse_request("1030x2 in=col,3,7 out=row,4,9 tau_stride=3").problem};
  for (const SweepResult& result : sweep(open_device(), problems, {.max_candidates = 1})) {
    EXPECT_NE(result.best_config, "") << format_request({result.problem});
    for (const Candidate& candidate : result.candidates) EXPECT_EQ(candidate.failure, "");
  }
}

TEST_F(SweepTest, ResultsCanBeExportedMergedAndUsedFromARepository) {
  const std::string first = (root() / "first.json").string();
  const std::string all = (root() / "all.json").string();
  const std::string best = sweep_small().best_config;
  EXPECT_EQ(export_tuning(first), 1);
  fs::remove_all(cache());
  sweep(open_device(), {parse_shape("2x2")}, {.max_candidates = 1});
  EXPECT_EQ(export_tuning(all), 1);
  EXPECT_EQ(merge_tuning({first, first}, all), 2);

  fs::remove_all(cache());
  set("QRJIT_TUNING", all);
  EXPECT_THAT(planned(), testing::AllOf(testing::Field(&PlanInfo::config, best),
                                        testing::Field(&PlanInfo::source, PlanSource::kTuned)));
  set("QRJIT_TUNING", all + ":" + all + ".missing");
  EXPECT_THAT([] { planned(); }, fails(ErrorCode::kFile, "all.json.missing"));
  set("QRJIT_TUNING", std::nullopt);
  EXPECT_NE(planned().source, PlanSource::kTuned);
  EXPECT_EQ(import_tuning({all}), 2);
  EXPECT_EQ(planned().source, PlanSource::kTuned);

  overwrite(first, "<<<<<<< a merge conflict");
  EXPECT_THAT([&] { export_tuning(first); }, fails(ErrorCode::kFile, first));
  EXPECT_EQ(contents(first), "<<<<<<< a merge conflict");
}

TEST_F(SweepTest, ADamagedResultIsReportedIgnoredAndKept) {
  sweep_small();
  const fs::path file = fs::directory_iterator(cache() / "tuning")->path();
  overwrite(file, "{");
  EXPECT_THAT(standard_error_of([] { EXPECT_NE(planned().source, PlanSource::kTuned); }),
              HasSubstr(file.string()));
  EXPECT_THAT([&] { sweep_small({.restart = true}); }, fails(ErrorCode::kFile, file.string()));
  EXPECT_THAT(damaged_tuning(), testing::ElementsAre(HasSubstr(file.string())));
  EXPECT_EQ(contents(file), "{");
}

TEST_F(SweepTest, WithoutACacheFolderResultsLastAsLongAsTheDevice) {
  overwrite(cache(), "a file is in the way");
  const Device device = open_device();
  EXPECT_THAT(standard_error_of([&] { sweep(device, {kSmall}, {.max_candidates = 1}); }),
              HasSubstr("cannot be saved"));
  EXPECT_EQ(Plan(device, kSmall).info().source, PlanSource::kTuned);
}

}  // namespace
}  // namespace qrjit::test
