// Light rows below a few heavy ones of low rank, which wide block reflectors spoil.
#include <gtest/gtest.h>

#include <cmath>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

// Of rank 4 for FP32, and otherwise Hilbert's. Its rows have a norm of 1, and fall by so many octaves after
// the first `heavy`. Before it on the diagonal come `full` dense rows.
Matrix with_step(const Problem& problem, int64_t heavy, int octaves, int64_t full = 0) {
  const Matrix g = family_input({.m = problem.m, .n = problem.n}, {Family::kDense, 0, 0});
  const Matrix a = changed(g, "", [&](int64_t i, int64_t j, double) {
    if (std::min(i, j) < full) return i < full ? g(i, j) : 0;
    if (problem.scalar != Scalar::kF32) return 1 / static_cast<double>(i + j - 2 * full + 1);
    return g(i, 0) * g(0, j) + g(i, 1) * g(1, j) + g(i, 2) * g(2, j) + g(i, 3) * g(3, j);
  });
  std::vector<double> squares(a.m);
  for (size_t i = 0; i < a.values.size(); ++i) squares[i % a.m] += a.values[i] * a.values[i];
  return changed(a, "a step of 2^" + std::to_string(octaves) + " at row " + std::to_string(heavy),
                 [&](int64_t i, int64_t, double x) {
                   return std::ldexp(x / std::sqrt(squares[i]), i < heavy ? 0 : -octaves);
                 });
}

TEST(Steps, KeepTheRowLimitInEveryType) {
  const std::string blocked = " config=blocked:panel_width=32,panels=4,team=132";
  const std::vector<std::pair<std::string, int>> cases = {
      {"1x400x130 config=wide:team=1", 14},
      {"1x400x130 op=qr config=wide:team=4", 14},
      {"1x400x130 op=qr config=blocked:panel_width=64,panels=2,team=132", 14},
      {"1x400x130 range=full" + blocked, 30},
      {"1x400x130 type=f64 op=qr" + blocked, 30},
      {"1x400x130 type=f64 portable=1" + blocked, 30},
      {"1x400x130 type=c128 config=general:panel_width=16,panels=4,team=132", 30}};
  for (const auto& [text, octaves] : cases) {
    if (!can_run(text)) continue;
    const PlanRequest request = parse_request(text);
    Job job(request.problem);
    // Unguarded, only the last of these misses the limit in every plan.
    for (const int heavy : octaves < 20 ? std::vector{45} : std::vector{56, 82, 70}) {
      job.set_input(0, with_step(request.problem, heavy, octaves));
      EXPECT_EQ(job.run(request.options).failure(), "") << text << ", " << heavy;
    }
    if (request.options.range == Range::kFull) continue;
    EXPECT_NE(job.run({.config = request.options.config, .range = Range::kColumn}).failure(), "") << text;
  }
}

// Hilbert's rows, which FP32 takes too.
Matrix hilbert_with_step(const Problem& problem, int64_t heavy, int octaves) {
  return with_step({.m = problem.m, .n = problem.n, .scalar = Scalar::kF64}, heavy, octaves);
}

// LAPACK has no block update in 32 columns. A step of 2^14 leaves an FP32 matrix to the FP16 kernel.
TEST(Steps, KeepTheRowLimitWherePanelsAreNarrowerThanLapacks) {
  std::vector<PlanRequest> requests;
  for (const char* text :
       {"4x200x24 type=f64 config=strip:warps=4,team=1", "4x64x32 type=f64 op=qr config=strip:warps=1,team=1",
        "4x300x32 type=f64 portable=1 config=strip:warps=4,team=2",
        "4x200x32 config=strip:panel_width=16,warps=2,team=1",
        "4x64x29 config=strip:panel_width=16,warps=1,team=1",
        "4x300x32 config=strip:panel_width=16,warps=4,team=2,gram=1"})
    requests.push_back(parse_request(text));
  for (const auto& [problem, options, listed] : requests) {
    Job job(problem, {Family::kDense, 0});
    for (const int heavy : {6, 11, 15, 22}) {
      job.set_input(0, hilbert_with_step(problem, heavy, 14));
      job.set_input(1, hilbert_with_step(problem, heavy, 40));
      job.set_input(2, hilbert_with_step(problem, heavy, 0));
      EXPECT_EQ(job.run(options).failure(), "") << options.config << ", " << heavy;
    }
  }
}

// A panel in one part gives the bits of the range `column`, which has no test.
TEST(Steps, SplitAPanelOfFp16OnlyWhereRowsFallAndSumsCancel) {
  const std::string text = "3x200x32 config=strip:panel_width=16,warps=2,team=1";
  const Plan plan = plan_of(text);
  const Matrix full_rank = changed(family_input(plan.problem(), {Family::kDense, 0}), "of full rank",
                                   [](int64_t i, int64_t, double x) { return i < 40 ? x : x / 1024; });
  const std::vector inputs = {hilbert_with_step(plan.problem(), 11, 6),
                              hilbert_with_step(plan.problem(), 11, 4), full_rank};
  const std::vector<Factored> guarded = factor(plan, inputs);
  const std::vector<Factored> unguarded = factor(plan_of(text + " range=column"), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(guarded[i].failure, "") << inputs[i].name;
    EXPECT_EQ(guarded[i].same_bits(unguarded[i]), i > 0) << inputs[i].name;
  }
}

// There the limit may be met by luck, but only single panels give these bits.
TEST(Steps, TakeOnePanelAtATimeInTheFullRangeToo) {
  const std::string text = "1x400x130 range=full config=blocked:panel_width=32,ahead=0,team=132,";
  const Plan merged = plan_of(text + "panels=4");
  const Plan single = plan_of(text + "panels=1");
  for (const int octaves : {30, 4}) {
    const std::vector inputs = {with_step(merged.problem(), 56, octaves)};
    EXPECT_EQ(factor(merged, inputs)[0].same_bits(factor(single, inputs)[0]), octaves == 30) << octaves;
  }
}

// The rank ends at row 256, and the step comes 100 rows later. The first block is too far from it to matter.
TEST(Steps, SlowOnlyTheBlocksNearThem) {
  const std::string text = "1x560x400 type=f64 config=blocked:panel_width=32,panels=4,ahead=1,team=8";
  const Plan plan = plan_of(text);
  const Matrix a = with_step(plan.problem(), 356, 30, 256);
  const Factored guarded = factor(plan, {a})[0];
  const Factored unguarded = factor(plan_of(text + " range=column"), {a})[0];
  Job job(plan.problem());
  job.set_input(0, a);
  EXPECT_EQ(job.run({.config = plan.info().config}).failure(), "");
  EXPECT_NE(job.run({.config = plan.info().config, .range = Range::kColumn}).failure(), "");
  for (int64_t j = 128; j < 256; ++j) EXPECT_EQ(guarded.h(200, j), unguarded.h(200, j)) << j;
}

// The last four have too small a step, one too far down, one to zero, and rows that rise again.
TEST(Steps, AloneAreTreatedApartInPlaceToo) {
  for (const std::string text :
       {"7x400x130 in=col config=wide:team=1",
        "7x400x130 in=col config=blocked:panel_width=64,panels=2,team=18",
        "7x400x130 in=col type=f64 config=blocked:panel_width=32,panels=2,team=18"}) {
    if (!can_run(text)) continue;
    const auto [problem, options, listed] = parse_request(text);
    const double tiny = problem.scalar == Scalar::kF32 ? 1e-25 : 1e-250;
    const std::vector inputs = {
        changed(with_step(problem, 41, 6), "tiny", [&](int64_t, int64_t, double x) { return x * tiny; }),
        changed(with_step(problem, 41, 6), "then zeros",
                [](int64_t i, int64_t, double x) { return i < 60 ? x : 0; }),
        with_step(problem, 256, 6),
        with_step(problem, 41, 4),
        with_step(problem, 257, 6),
        with_step(problem, 100, 2000),
        changed(with_step(problem, 41, 6), "a rise",
                [](int64_t i, int64_t, double x) { return i == 128 ? x * 16 : x; })};
    const std::vector<Factored> guarded =
        factor(Plan(device(), problem, options), inputs, {.in_place = true});
    const std::vector<Factored> unguarded =
        factor(Plan(device(), problem, {.config = options.config, .range = Range::kColumn}), inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_EQ(guarded[i].failure, "") << text << ", " << inputs[i].name;
      EXPECT_EQ(guarded[i].same_bits(unguarded[i]), i >= 3) << text << ", " << inputs[i].name;
    }
  }
}

}  // namespace
}  // namespace qrjit::contract
