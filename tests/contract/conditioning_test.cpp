// Panels with dependent columns, which blocked and some of wide's teams condition.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/passes.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

std::vector<PlanRequest> runnable(const std::vector<std::string>& texts) {
  std::vector<PlanRequest> requests;
  for (const std::string& text : texts) {
    if (can_run(text)) requests.push_back(parse_request(text));
  }
  return requests;
}

Matrix twice_each(const Problem& problem, Family family = Family::kDense) {
  const Matrix a = family_input(problem, {family, 0, 1});
  return changed(a, a.name + " with each column twice",
                 [&](int64_t i, int64_t j, double) { return a(i, j / 2); });
}

Matrix hilbert(const Problem& problem) {
  return changed(Matrix(problem.m, problem.n), "Hilbert",
                 [](int64_t i, int64_t j, double) { return 1 / static_cast<double>(i + j + 1); });
}

TEST(Conditioning, LeavesOnePassHoweverManyColumnsDependOnOthers) {
  const Plan plan = plan_of("1x700x32 config=blocked:panel_width=32,team=3");
  const Problem& problem = plan.problem();
  const Matrix dense = with_repeats(problem, 0);
  EXPECT_EQ(passes_for(plan, dense), (Passes{1, 0}));
  for (const Matrix& a :
       {with_repeats(problem, 1), with_repeats(problem, 16), twice_each(problem),
        changed(dense, "ones", [](int64_t, int64_t, double) { return 1; }),
        changed(dense, "constant columns", [&](int64_t, int64_t j, double) { return dense(0, j); }),
        hilbert(problem), singular_pattern(problem), with_few_rows(problem, 2, 10),
        changed(twice_each(problem), "with zero columns",
                [](int64_t, int64_t j, double x) { return j % 5 == 0 ? 0 : x; })})
    EXPECT_EQ(passes_for(plan, a), (Passes{2, 0})) << a.name;
  EXPECT_EQ(passes_for(plan, with_speck(singular_pattern(problem))), (Passes{0, 3}));
}

TEST(Conditioning, TakesAsManyRoundsInFp64AsThePanelNeeds) {
  const Plan plan = plan_of("1x700x32 type=f64 config=blocked:panel_width=32,team=3");
  const Problem& problem = plan.problem();
  EXPECT_EQ(passes_for(plan, with_repeats(problem, 16)), (Passes{2, 0}));
  EXPECT_EQ(passes_for(plan, twice_each(problem)), (Passes{3, 0}));
  EXPECT_EQ(passes_for(plan, with_few_rows(problem, 2, 10)), (Passes{3, 0}));
  EXPECT_EQ(passes_for(plan, hilbert(problem)), (Passes{4, 0}));
}

// The rounding errors of such a Gram matrix all have one sign.
TEST(Conditioning, KeepsTheContractOnLongConstantColumns) {
  const Plan plan = plan_of("1x20000x32 type=f64 config=blocked:panel_width=32,team=3");
  expect_contract(plan, {changed(with_repeats(plan.problem(), 0), "constant below the top",
                                 [](int64_t i, int64_t j, double x) {
                                   return i < 32 ? x : i % 32 == j ? 0.15 : 0.1;
                                 })});
}

// Three rows are filled in the first twelve columns, so nothing is left of the last nine of those.
TEST(Conditioning, ReflectsNoColumnOfWhichNothingIsLeftUnlessAnEntryIsAsSmall) {
  const auto requests =
      runnable({"2x400x70 range=column config=wide:team=4", "2x300x20 config=blocked:panel_width=32,team=3",
                "2x300x40 type=f64 config=blocked:panel_width=32,panels=1,team=3"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Matrix a = with_few_rows(plan.problem(), 3, 12);
    const std::vector<Factored> results = factor(plan, {a, with_speck(a)});
    const auto idle_columns = [](const Factored& result) {
      EXPECT_EQ(result.failure, "");
      return std::count(result.tau.begin(), result.tau.end(), 0);
    };
    EXPECT_EQ(idle_columns(results[0]), 9);
    EXPECT_LT(idle_columns(results[1]), 9);
  });
}

// Here it would spoil the light rows. The repeat keeps the panel from a TopLoop.
TEST(Conditioning, IsLeftOutWhereRowsFallSteeplyWithinTheTop) {
  const Plan plan = plan_of("1x700x32 config=blocked:panel_width=32,team=3");
  const Matrix g = with_repeats(plan.problem(), 0);
  const Matrix a = changed(g, "a step", [&](int64_t i, int64_t j, double x) {
    return (j == 31 ? g(i, 30) + x * 0x1p-16 : x) * (i < 9 ? 1 : 1e-30);
  });
  EXPECT_EQ(passes_for(plan, a), (Passes{3, 0}));
  // Conditioned, this one would take two passes.
  const Matrix repeats = changed(twice_each(plan.problem()), "a step",
                                 [](int64_t i, int64_t, double x) { return i < 20 ? x : x * 1e-10; });
  EXPECT_GT(passes_for(plan, repeats)[1], 2);
}

// A step in the first panel makes it fail. Conditioning it would miss the row limit in most of these.
TEST(Conditioning, IsLeftOutNearAStepInWidesFullRange) {
  for (const PlanRequest& request : runnable({"1x400x70 config=wide:team=2"})) {
    const Plan plan(device(), request.problem, request.options);
    std::vector<Matrix> inputs;
    for (uint64_t heavy = 2; heavy < 62; heavy += 9) {
      inputs.push_back(changed(family_input(request.problem, {Family::kDense, 0, heavy}),
                               "a step at row " + std::to_string(heavy), [&](int64_t i, int64_t, double x) {
                                 return std::ldexp(x + 10, std::cmp_less(i, heavy) ? 0 : -38);
                               }));
    }
    expect_contract(plan, inputs);
  }
}

// With ragged edges, both orders, columns beyond the last row, and later panels that need V and T.
TEST(Conditioning, KeepsTheContractOnHardInputs) {
  const auto requests =
      runnable({"4x200x100 config=wide:team=1", "4x390x70 in=col out=row config=wide:team=4",
                "4x330x13 in=col out=row config=blocked:panel_width=16,team=3",
                "4x400x61 config=blocked:panel_width=64,team=3",
                "4x230x100 config=blocked:panel_width=32,panels=1,ahead=1,team=33",
                "4x330x29 type=f64 in=col out=row config=blocked:panel_width=32,team=3",
                "4x260x50 type=f64 config=blocked:panel_width=32,panels=2,team=3"});
  for_each_plan(requests, [](const Plan& plan, size_t index) {
    const Problem& problem = plan.problem();
    std::vector<Matrix> inputs = {
        singular_pattern(problem), with_few_rows(problem, 13), twice_each(problem, Family::kRowScaled),
        tiny_tail(problem, index),
        changed(twice_each(problem), "extreme columns",
                [](int64_t, int64_t j, double x) { return std::ldexp(x, j % 2 == 0 ? 120 : -120); })};
    for (int kind = 0; kind < hard_kinds(); ++kind) inputs.push_back(hard_input(problem, kind, index));
    expect_contract(plan, inputs);
  });
}

// The reflectors of the columns with tails are well determined, and so are LAPACK's.
TEST(Conditioning, KeepsTheReflectorsTheirSignsAndZeroTails) {
  const auto requests = runnable({"2x200x70 in=col config=wide:team=2", "2x392x70 in=col config=wide:team=4",
                                  "2x300x20 in=col config=blocked:panel_width=32,team=3",
                                  "2x300x20 type=f64 in=col config=blocked:panel_width=32,team=3"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Matrix a = with_zero_tails(with_repeats(plan.problem(), 4));
    Matrix with_nan = a;
    with_nan(150, 14) = std::nan("");
    const std::vector<Factored> results = factor(plan, {with_nan, a}, {.in_place = true});
    EXPECT_FALSE(results[0].finite());
    const Factored& ours = results[1];
    EXPECT_EQ(ours.failure, "");
    EXPECT_EQ(ours.tau[10], 0);
    EXPECT_EQ(ours.tau[12], 0);

    const bool is_single = plan.problem().scalar == Scalar::kF32;
    const auto [h, tau, failure] = reference(
        changed(a, "", [&](int64_t, int64_t, double x) { return is_single ? static_cast<float>(x) : x; }));
    EXPECT_THAT(ours.tau, testing::Pointwise(testing::DoubleNear(is_single ? 1e-3 : 1e-13), tau));
    EXPECT_THAT(ours.h.values, testing::Pointwise(testing::DoubleNear(is_single ? 1e-2 : 1e-12), h.values));
    for (int64_t j = 0; j < a.n; ++j) EXPECT_EQ(ours.h(j, j) > 0, h(j, j) > 0) << j;
  });
}

TEST(Conditioning, ServesEveryOperationThatFactors) {
  for (const PlanRequest& request : runnable(
           {"1x200x150 op=qr positive=1 config=wide:team=2", "1x400x70 op=qr positive=1 config=wide:team=4",
            "1x2100x70 op=qr mode=r range=column config=wide:team=32",
            "1x700x16 op=qr positive=1 config=blocked:panel_width=16,team=3",
            "1x200x70 op=qr positive=1 config=blocked:panel_width=32,panels=2,team=132",
            "1x300x40 op=qr positive=1 type=f64 config=blocked:panel_width=32,panels=2,team=132",
            "1x300x20 op=lstsq config=blocked:panel_width=32,team=3"})) {
    Job job(request.problem);
    job.set_input(0, with_repeats({.m = request.problem.m, .n = request.problem.n}, 16));
    EXPECT_EQ(job.run(request.options).failure(), "") << format_request(request);
  }
}

}  // namespace
}  // namespace qrjit::contract
