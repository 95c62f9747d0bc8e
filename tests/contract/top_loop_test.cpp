// The blocked template's panels whose columns cancel within the top.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/passes.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

Matrix normal(const Problem& problem) {
  return family_input({.m = problem.m, .n = problem.n}, {Family::kDense, 0, 1});
}

// The first `rows` fall by so many octaves in all.
Matrix with_stairs(const Matrix& a, int64_t rows, double octaves) {
  return changed(
      a, a.name + ", " + std::to_string(rows) + " stairs of 2^" + std::to_string(octaves),
      [&](int64_t i, int64_t, double x) {
        return x / std::exp2(octaves * static_cast<double>(std::min(i, rows)) / static_cast<double>(rows));
      });
}

Matrix with_step(const Matrix& shape, int64_t heavy, const std::function<double(int64_t, int64_t)>& entry) {
  return changed(shape, "a step",
                 [&](int64_t i, int64_t j, double) { return entry(i, j) * (i < heavy ? 1 : 1e-10); });
}

// Its subdiagonal is small, so its columns nearly depend on each other.
Matrix hessenberg(const Problem& problem) {
  return changed(normal(problem), "Hessenberg", [](int64_t i, int64_t j, double x) {
    return i <= j ? x : i == j + 1 ? x / 64 : 0;
  });
}

TEST(TopLoop, TakesSteepRowsAndNearTrianglesInOnePass) {
  for (const std::string type : {"f32", "f64"}) {
    for (const std::string width : {"16", "32", "64"}) {
      const Plan plan =
          plan_of("1x700x" + width + " type=" + type + " config=blocked:team=3,panel_width=" + width);
      const Problem& problem = plan.problem();
      const Matrix g = normal(problem);
      for (const Matrix& a :
           {with_stairs(g, problem.n - 3, 86), hessenberg(problem),
            changed(g, "a step", [](int64_t i, int64_t, double x) { return i < 9 ? x : x * 1e-30; }),
            changed(g, "nearly a triangle",
                    [](int64_t i, int64_t j, double x) { return i <= j ? x : x * 1e-25; })})
        EXPECT_EQ(passes_for(plan, a)[0], 1) << type << ", " << width << ", " << a.name;
    }
  }
}

// The loop may end a few columns early. Passes alone would hand over to TSQR, which misses the row limit in
// half of these.
TEST(TopLoop, KeepsStairsThatGoOnBelowTheTopFromTsqr) {
  const Plan plan = plan_of("1x700x32 type=f64 config=blocked:panel_width=32,team=3");
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const Matrix g = family_input(plan.problem(), {Family::kDense, 0, seed});
    EXPECT_EQ(passes_for(plan, with_stairs(g, 50, 86))[1], 0) << seed;
  }
}

// Column 20 repeats column 19 but for a part of this size, in every row or only in those of the top.
TEST(TopLoop, LeavesAPanelWithADependentColumnToPasses) {
  const Plan plan = plan_of("1x700x32 config=blocked:panel_width=32,team=3");
  const Matrix g = normal(plan.problem());
  for (const int64_t rows : {700, 32}) {
    for (const int octaves : {7, 17}) {
      const Matrix a = changed(g, "a repeat", [&](int64_t i, int64_t j, double x) {
        return j == 20 && i < rows ? g(i, 19) + std::ldexp(x, -octaves) : x;
      });
      EXPECT_EQ(passes_for(plan, with_stairs(a, rows == 32 ? 50 : 5, 60))[0] == 1, octaves < 12)
          << rows << ", " << octaves;
    }
  }
}

// If the loop took the first, the light rows of V would be sums that cancel. In the second, the heavy rows
// alone could cancel exactly. Either would cost the light rows five digits or more. LAPACK's own error is a
// matter of chance here, and so would the contract's limit be.
TEST(TopLoop, KeepsLightRowsWhereColumnsRepeat) {
  const PlanRequest request = parse_request("1x700x32 type=f64 config=blocked:panel_width=32,team=3");
  Job job(request.problem);
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const Matrix g = family_input(request.problem, {Family::kDense, 0, seed});
    for (const auto& [heavy, part] : {std::pair{5, 1e-5}, {20, 0.0}}) {
      job.set_input(0, with_step(g, heavy, [&, part = part](int64_t i, int64_t j) {
                      return g(i, j / 2) + g(i, j) * part;
                    }));
      EXPECT_LT(job.run(request.options).check().worst.row_error, part > 0 ? 3e4 : 3e6)
          << heavy << ", " << seed;
    }
  }
}

// One row lies below the top. What is left of it in a repeated column is all rounding errors.
Matrix with_one_row_below(const Problem& problem) {
  const Matrix g = normal(problem);
  return changed(g, "one row below the top", [&](int64_t i, int64_t j, double) {
    return i < 4 || (i == problem.m - 1 && j % 3 == 0) ? g(i, j % 6) : 0;
  });
}

// With ragged edges, both orders, columns beyond the last row, and later panels that need V and T.
TEST(TopLoop, KeepsTheContractInABatchWithOtherPanels) {
  std::vector<PlanRequest> requests;
  for (const char* text : {"5x330x13 in=col out=row config=blocked:panel_width=16,team=3",
                           "5x300x61 config=blocked:panel_width=64,team=3",
                           "5x150x170 range=full config=blocked:panel_width=32,panels=2,team=3",
                           "5x230x44 type=f64 config=blocked:panel_width=32,panels=2,team=3"})
    requests.push_back(parse_request(text));
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Problem& problem = plan.problem();
    const Matrix g = normal(problem);
    const int reach = problem.scalar == Scalar::kF32 ? 50 : 800;
    std::vector inputs = {
        g,
        hessenberg(problem),
        with_one_row_below(problem),
        with_stairs(g, 50, 86),
        with_stairs(with_repeats(problem, 16), 7, 40),
        changed(with_stairs(g, 10, 60), "extreme columns",
                [&](int64_t, int64_t j, double x) { return std::ldexp(x, j % 2 == 0 ? reach : -reach); })};
    // On both sides of the test for B's share, of the elimination's, and of underflow in FP64's squares.
    for (const int octaves : {5, 9, 13, 17}) inputs.push_back(with_stairs(g, 8, octaves));
    for (const int octaves : {390, 410, 520, 1000}) inputs.push_back(with_stairs(g, 1, octaves));
    expect_contract(plan, inputs);
  });
}

// The last panel has no rows below its top, and is of rank one but for rounding errors.
TEST(TopLoop, LeavesAPanelToPassesWhereNothingLiesBelow) {
  const Plan plan = plan_of("1x192 config=blocked:panel_width=64,panels=4,team=44");
  std::vector<Matrix> inputs;
  for (const int64_t row : {96, 151, 180}) {
    inputs.push_back(changed(normal(plan.problem()), "a huge row",
                             [&](int64_t i, int64_t, double x) { return i == row ? x * 1e35 : x; }));
  }
  expect_contract(plan, inputs);
}

TEST(TopLoop, GivesLapacksReflectors) {
  for (const std::string type : {"f32", "f64"}) {
    const Plan plan = plan_of("1x300x16 type=" + type + " config=blocked:panel_width=16,team=3");
    const Matrix a = changed(with_zero_tails(normal(plan.problem())), "a step",
                             [](int64_t i, int64_t, double x) { return i < 3 ? x : std::ldexp(x, -40); });
    ASSERT_EQ(passes_for(plan, a), (Passes{1, 0}));
    const Factored ours = factor(plan, {a})[0];
    const Factored lapack = reference(a);
    const double error = type == "f32" ? 1e-6 : 1e-12;
    EXPECT_EQ(ours.tau[10], 0);
    EXPECT_EQ(ours.tau[12], 0);
    EXPECT_THAT(ours.tau, testing::Pointwise(testing::DoubleNear(error), lapack.tau));
    for (size_t i = 0; i < a.values.size(); ++i)
      ASSERT_NEAR(ours.h.values[i], lapack.h.values[i], 1e3 * error * std::abs(lapack.h.values[i])) << i;
  }
}

}  // namespace
}  // namespace qrjit::contract
