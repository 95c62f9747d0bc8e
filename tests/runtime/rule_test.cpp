// The fit, on an invented GPU whose true times are known.
#include <cmath>

#include "cache/tuning_record.h"
#include "qrjit/tuning.hpp"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/tuning/observations.h"
#include "tests/runtime/support.h"

namespace qrjit::test {
namespace {

using runtime::Observation;
using runtime::Shape;

// The cost model knows nothing. In truth "split" wins for few tall matrices, and the best width grows with n.
Observation invented(const Shape& shape) {
  Observation seen{.shape = shape, .best_microseconds = INFINITY};
  const auto octaves = [](int64_t size) { return std::log2(static_cast<double>(size)); };
  for (const std::string name : {"whole", "split"}) {
    for (const int width : {8, 16, 32, 64}) {
      const double handicap = name == "whole" ? 0 : 0.12 * (octaves(shape.batch) - octaves(shape.m) + 4);
      const double time =
          100 * std::exp(handicap + 0.1 * std::pow(octaves(width) - 1 - 0.5 * octaves(shape.n), 2));
      seen.candidates.push_back({{name, {{"width", width}}}, 100});
      seen.microseconds.push_back(time);
      if (time < seen.best_microseconds) seen.winner = seen.candidates.back().config;
      seen.best_microseconds = std::min(seen.best_microseconds, time);
    }
  }
  return seen;
}

std::vector<Observation> grid(const std::vector<int64_t>& batches, const std::vector<int64_t>& sizes) {
  std::vector<Observation> all;
  for (const int64_t m : sizes) {
    for (const int64_t n : sizes) {
      for (const int64_t batch : batches) all.push_back(invented({batch, m, n}));
    }
  }
  return all;
}

TEST(RuleTest, LearnsFromBatchRowsAndColumnsAndSurvivesItsTextForm) {
  const std::vector<Observation> training = grid({1, 16, 256, 4096}, {16, 128, 1024, 4096});
  const std::vector<Observation> unseen = grid({3, 50, 1000}, {40, 300, 2000});
  runtime::Rule fitted = runtime::tabulate(training);
  fitted.sm_count = 132;
  const runtime::Rule rule = runtime::parse_rule(runtime::format_rule(fitted));
  EXPECT_GT(runtime::regret({}, unseen).geometric_mean, 1.4);
  EXPECT_LT(runtime::regret(rule, unseen).geometric_mean, 1.02);
  EXPECT_LT(runtime::regret(rule, unseen).worst, 1.15);

  const templates::Gpu h100 = runtime::template_gpu(find_gpu("H100"), false);
  const templates::Problem measured{.batch = 1, .m = 4096, .n = 16};
  EXPECT_EQ(rule.measured_best(measured, h100), "split:width=8");
  EXPECT_EQ(rule.measured_best(measured, runtime::template_gpu(find_gpu("H100 PCIe"), false)), "");
  EXPECT_FALSE(rule.applies_to(measured, runtime::template_gpu(find_gpu("H100"), true)));
  EXPECT_EQ(rule.pick({1, 64, 64}, {{{"new", {{"depth", 1}}}, 20}, {{"new", {{"depth", 2}}}, 10}}), 1)
      << "for a template that it has never seen, the cost model decides";
}

TEST(RuleTest, LearnsAParameterThatOnlySomeShapesHave) {
  std::vector<Observation> training = grid({1, 16, 256}, {16, 128, 129, 1024, 1025});
  for (Observation& seen : training) {
    if (seen.shape.n % 2 == 0) continue;
    const size_t count = seen.candidates.size();
    for (size_t i = 0; i < count; ++i) {
      runtime::Estimate peeled = seen.candidates[i];
      seen.candidates[i].config.params["peel"] = 0;
      peeled.config.params["peel"] = 1;
      seen.candidates.push_back(peeled);
      seen.microseconds.push_back(0.8 * seen.microseconds[i]);
    }
    seen.winner.params["peel"] = 1;
    seen.best_microseconds *= 0.8;
  }
  const runtime::Rule rule = runtime::tabulate(training);
  EXPECT_LT(runtime::regret(rule, training).worst, 1.1);
}

TEST(RuleTest, NumbersThatAreNotFiniteAreRefused) {
  const std::string start = "rule sm_90a 132 24\nconfig whole\nshape 1 8 8 0 0 ";
  EXPECT_EQ(runtime::parse_rule(start + "0.5").shapes.at(0).corrections.at(0).log_ratio, 0.5);
  for (const std::string number : {"-nan", "inf"}) EXPECT_THROW(runtime::parse_rule(start + number), Error);
}

using FitTest = Sandbox;

TEST_F(FitTest, TheShippedTableServesItsShapesOnItsOwnGpuOnly) {
  const runtime::Rule& rule = runtime::shipped_rule();
  if (rule.shapes.empty()) GTEST_SKIP() << "no measurements are shipped";
  size_t served = 0;
  for (const runtime::Rule::MeasuredShape& measured : rule.shapes) {
    const Problem problem{.batch = measured.shape.batch, .m = measured.shape.m, .n = measured.shape.n};
    served += describe_plan(find_gpu("H100"), problem).source == PlanSource::kShipped ? 1 : 0;
    EXPECT_EQ(describe_plan(find_gpu("H100 PCIe"), problem).source, PlanSource::kRule);
  }
  EXPECT_EQ(served, rule.shapes.size()) << "some of the table no longer fits the templates: renew it";
}

TEST_F(FitTest, ALongBatchThatNeedsQDoesNotGoBackAndForthBetweenTemplates) {
  for (const std::string batch : {"100", "140", "201", "254", "264"}) {
    EXPECT_THAT(describe_plan(find_gpu("H100"), parse_request(batch + "x511 op=qr").problem).config,
                testing::StartsWith("wide"))
        << batch;
  }
}

TEST_F(FitTest, ReportsRegretAndCliffsAndIgnoresWhatNoLongerFits) {
  const GpuInfo gpu = find_gpu("H100");
  std::vector<cache::TuningRecord> records;
  for (const auto& [shape, microseconds] :
       {std::pair{"4x255", 100}, {"4x256", 100}, {"4x257", 150}, {"8x256", 80}, {"1x9", 5}}) {
    const templates::Problem problem = runtime::template_problem(runtime::resolve(parse_shape(shape)));
    const std::string config =
        microseconds == 5 ? "retired:width=8"
                          : runtime::format_config(
                                runtime::shortlist(problem, runtime::template_gpu(gpu, false), 1)[0].config);
    records.push_back(
        {.key = {gpu.name, gpu.arch(), gpu.sm_count, shape},
         .best_config = config,
         .candidates = {{.config = config, .microseconds = static_cast<double>(microseconds)}}});
  }
  const std::string file = (root() / "grid.json").string();
  cache::write_tuning_file(file, records);
  const std::string report = fit_rule({file}, (root() / "rule").string());
  for (const char* part : {"4 shapes used, 1 ignored", "geometric mean 1.000", "1.500 (4x257 over 4x256)",
                           "1.250 (4x256 over 8x256)"}) {
    EXPECT_THAT(report, testing::HasSubstr(part));
  }
  EXPECT_EQ(runtime::parse_rule(contents(root() / "rule")).shapes.size(), 4);
}

}  // namespace
}  // namespace qrjit::test
