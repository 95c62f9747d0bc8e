// The blocked template's tall panels that a few Gram passes do not finish.
#include <gtest/gtest.h>

#include <cmath>

#include "runtime/planning/config_text.h"
#include "runtime/planning/planner.h"
#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/passes.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

constexpr int kStubborn = 4;  // So many repeats send an unconditioned FP64 panel to TSQR, and one does not.

// The first pass of an FP64 panel then goes to scaling it, and it is not conditioned.
constexpr int kUnconditionedOctaves = 400;
Matrix unconditioned(const Matrix& a) {
  return changed(a, a.name + ", huge",
                 [](int64_t, int64_t, double x) { return std::ldexp(x, kUnconditionedOctaves); });
}

Matrix stubborn_input(const Problem& problem) {
  return problem.scalar == Scalar::kF32 ? with_speck(with_few_rows(problem, 2, 10))
                                        : unconditioned(with_repeats(problem, kStubborn));
}

// The rows from `first` on are lighter by so many octaves, and those from `end` on are zero.
Matrix with_step(const Matrix& a, int64_t first, int octaves, int64_t end = INT64_MAX) {
  return changed(a, a.name + ", a step of 2^" + std::to_string(octaves) + " at " + std::to_string(first),
                 [&](int64_t i, int64_t, double x) {
                   return i >= end ? 0 : i >= first ? std::ldexp(x, -octaves) : x;
                 });
}

TEST(Tsqr, TakesOverOnlyFromPassesThatWouldCostMore) {
  const std::string config = " config=blocked:panel_width=32,team=3";
  const Plan plan = plan_of("1x700x32 type=f64" + config);
  const Problem& problem = plan.problem();
  EXPECT_EQ(passes_for(plan, with_repeats(problem, 0)), (Passes{1, 0}));
  EXPECT_EQ(passes_for(plan, unconditioned(with_repeats(problem, 1))), (Passes{3, 0}));
  EXPECT_EQ(passes_for(plan, stubborn_input(problem)), (Passes{0, 3}));
  const Matrix late = changed(
      with_repeats(problem, 8), "late repeats",
      [dense = with_repeats(problem, 0)](int64_t i, int64_t j, double x) { return j < 6 ? dense(i, j) : x; });
  EXPECT_EQ(passes_for(plan, unconditioned(late)), (Passes{0, 4}));

  const Plan single = plan_of("1x700x32" + config);
  EXPECT_EQ(passes_for(single, stubborn_input(single.problem())), (Passes{0, 3}));
}

TEST(Tsqr, TakesOverOnlyOnceNoStepIsLeft) {
  const Plan plan = plan_of("1x700x32 type=f64 config=blocked:panel_width=32,team=3");
  const Matrix a = unconditioned(with_repeats(plan.problem(), 16));
  EXPECT_EQ(passes_for(plan, with_step(a, 300, 3)), (Passes{0, 3}));
  for (const int64_t row : {40, 290, 300, 310, 699})
    EXPECT_EQ(passes_for(plan, with_step(a, row, 30))[1], 0) << row;
  EXPECT_GT(passes_for(plan, with_step(a, 16, 30))[1], 4);
}

// With ragged chunks, in both orders, and with later panels that need V and T.
TEST(Tsqr, KeepsTheContractInABatchWithOtherPanels) {
  std::vector<PlanRequest> requests;
  for (const char* text : {"7x700x16 type=f64 config=blocked:panel_width=16,team=3",
                           "7x330x30 in=col out=row config=blocked:panel_width=32,team=2",
                           "7x230x44 type=f64 config=blocked:panel_width=32,panels=2,team=3"})
    requests.push_back(parse_request(text));
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Problem& problem = plan.problem();
    const Matrix stubborn = stubborn_input(problem);
    const bool is_single = problem.scalar == Scalar::kF32;
    const int reach = is_single ? 120 : 1000;
    std::vector inputs = {stubborn, changed(stubborn, "extreme columns", [&](int64_t, int64_t j, double x) {
                            return std::ldexp(
                                x, (j % 2 == 0 ? reach : -reach) - (is_single ? 0 : kUnconditionedOctaves));
                          })};
    for (const Matrix& a : {with_repeats(problem, 2), with_repeats(problem, kStubborn, Family::kGraded),
                            with_repeats(problem, kStubborn, Family::kStepped),
                            changed(stubborn, "ones", [](int64_t, int64_t, double) { return 1; })}) {
      inputs.push_back(a);
      if (!is_single) inputs.push_back(unconditioned(a));
    }
    expect_contract(plan, inputs);
  });
}

TEST(Tsqr, GoesThroughSeveralLevelsInPlace) {
  const Plan plan = plan_of("1x900x37 type=f64 in=col config=blocked:panel_width=64,team=2");
  expect_contract(plan, {stubborn_input(plan.problem())}, {.in_place = true});
}

TEST(Tsqr, NotesTheSignsOfAPositiveQr) {
  const PlanRequest request = parse_request("1x700x16 op=qr positive=1 config=blocked:panel_width=16,team=3");
  Job job(request.problem);
  job.set_input(0, stubborn_input(parse_shape("1x700x16")));
  EXPECT_EQ(job.run(request.options).failure(), "");
}

TEST(Tsqr, GivesLapacksReflectorsBesideAMatrixWithNan) {
  const Plan plan = plan_of("2x700x16 type=f64 config=blocked:panel_width=16,team=3");
  const Matrix a = with_zero_tails(stubborn_input(plan.problem()));
  Matrix with_nan = a;
  with_nan(600, 14) = std::nan("");
  const std::vector<Factored> results = factor(plan, {with_nan, a});
  EXPECT_FALSE(results[0].finite());

  const Factored lapack = reference(a);
  const Factored& ours = results[1];
  EXPECT_EQ(ours.tau[10], 0);
  EXPECT_EQ(ours.tau[12], 0);
  for (int64_t j = 0; j < a.n; ++j) {
    EXPECT_NEAR(ours.tau[j], lapack.tau[j], 1e-13) << j;
    for (int64_t i = 0; i < a.m; ++i)
      ASSERT_NEAR(ours.h(i, j), lapack.h(i, j), std::ldexp(1e-12, i <= j ? kUnconditionedOctaves : 0))
          << i << ", " << j;
  }
}

TEST(Tsqr, AloneKeepsTheContractOnHardInputs) {
  const Plan plan = plan_of("4x601x13 config=blocked:tsqr=1,team=2");
  std::vector<Matrix> inputs = {family_input(plan.problem(), {Family::kGraded, 2, 1}),
                                family_input(plan.problem(), {Family::kStepped, 2, 1})};
  for (int kind = 0; kind < hard_kinds(); ++kind) inputs.push_back(hard_input(plan.problem(), kind, 1));
  expect_contract(plan, inputs);

  inputs.resize(2);
  const Factored clean = factor(plan, inputs)[0];
  inputs[1](555, 12) = std::nan("");
  const std::vector<Factored> results = factor(plan, inputs);
  EXPECT_TRUE(results[0].same_bits(clean));
  EXPECT_FALSE(results[1].finite());
}

// A tile begins at row 544. TSQR would miss the row limit for about a third of the steps in its first square.
TEST(Tsqr, AloneLeavesRowsWithAStepToPasses) {
  const std::string rest = "x1100x32 in=col config=blocked:tsqr=1,team=2";
  const Plan single = plan_of("1" + rest);
  const auto normal = [&](int64_t seed) {
    return family_input(single.problem(), {Family::kDense, 0, static_cast<uint64_t>(seed)});
  };
  const Matrix g = normal(0);
  std::vector<Matrix> inputs;
  for (const auto& [a, passes] : {std::pair{g, 0},
                                  {family_input(single.problem(), {Family::kRowScaled, 4, 1}), 0},
                                  {with_step(g, 550, 3), 0},
                                  {with_step(g, 550, 0, 560), 0},
                                  {with_step(g, 550, 7), 1},
                                  {with_step(g, 550, 30, 560), 1},
                                  {with_step(g, 1099, 30), 1}}) {
    EXPECT_EQ(passes_for(single, a)[0], passes) << a.name;
    inputs.push_back(a);
  }
  for (int64_t row = 545; row < 576; row += 2) inputs.push_back(with_step(normal(row), row, 30));
  expect_contract(plan_of("5" + rest), inputs, {.in_place = true});
}

TEST(Tsqr, AloneIsChosenOnlyWhereFp64IsSlow) {
  const auto is_chosen = [](const char* model) {
    const runtime::Blueprint plan =
        runtime::make_blueprint(find_gpu(model), parse_request("1x3000000x32"), nullptr);
    return runtime::parse_config(plan.info.config).get("tsqr") == 1;
  };
  EXPECT_TRUE(is_chosen("5090"));
  EXPECT_FALSE(is_chosen("H100"));
}

// Rows of one sign put the most error on each tile's pivot rows, and give LAPACK none to excuse it by. The
// worst row grows slowly with the number of tiles, so these few must keep well within the limit.
TEST(Tsqr, LeavesRoomInTheRowLimitForTallerMatrices) {
  const PlanRequest request = parse_request("1x20000x8 config=blocked:tsqr=1");
  const Matrix a =
      changed(family_input(request.problem, {Family::kDense, 0}), "of one sign",
              [](int64_t i, int64_t, double x) { return (x + 5) / std::exp2(static_cast<double>(i) / 750); });
  ASSERT_EQ(passes_for(Plan(device(), request.problem, request.options), a), (Passes{0, 0}));
  Job job(request.problem);
  job.set_input(0, a);
  const CheckReport report = job.run(request.options).check();
  EXPECT_EQ(report.graded, 1);
  EXPECT_LT(report.worst.row_error, 32);
}

}  // namespace
}  // namespace qrjit::contract
