// Tests that the device makes for each matrix or panel, with inputs on both sides of them in one batch.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "qrjit/cache.hpp"
#include "runtime/planning/planner.h"
#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

std::vector<PlanRequest> parse(const std::vector<std::string>& texts) {
  std::vector<PlanRequest> requests;
  for (const std::string& text : texts) requests.push_back(parse_request(text));
  return requests;
}

Matrix normal(const Problem& problem, size_t seed) {
  return family_input(problem, {Family::kDense, 0, seed});
}

// Column 5, and one of a later panel, repeat an earlier column but for a part of this size.
Matrix with_cancellation(const Problem& problem, int octaves) {
  Matrix a = normal(problem, octaves);
  for (const int64_t j : {int64_t{5}, a.n - 4}) {
    for (int64_t i = 0; i < a.m; ++i) a(i, j) = a(i, j - 2) + std::ldexp(a(i, j), -octaves);
  }
  a.name = "cancellation of 2^" + std::to_string(octaves);
  return a;
}

TEST(Fallbacks, GramPanelsKeepTheContractHoweverMuchCancels) {
  const auto requests = parse(
      {"8x150x40 config=strip:gram=1,panel_width=32,team=1,warps=4",
       "8x400x40 config=strip:gram=1,panel_width=32,team=1,warps=4",
       "8x300x36 config=strip:gram=1,panel_width=16,team=2,warps=4",
       "8x150x30 config=blocked:panel_width=32,team=18", "8x150x72 config=blocked:panel_width=64,team=18",
       "8x150x72 config=wide:team=2", "8x150x40 type=f64 config=blocked:panel_width=32,team=18"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    std::vector<Matrix> inputs;
    for (const int octaves : {0, 1, 10, 11, 13, 14, 20, 60})
      inputs.push_back(with_cancellation(plan.problem(), octaves));
    expect_contract(plan, inputs);
  });
}

// Near the bottom, a warp's first slot holds rows of R, which a Gram panel leaves where they are.
TEST(Fallbacks, GramPanelsServeAQrDownToItsLastRows) {
  expect_right({"1x160 op=qr range=column config=strip:gram=1,panel_width=32,team=1,warps=8",
                "1x260 op=qr mode=r range=column config=strip:gram=1,panel_width=16,team=2,warps=4,peel=0"},
               {Family::kDense, 0});
}

// These end with a whole or a partial square, a single row, missing columns, and columns beyond the last row.
TEST(Fallbacks, GramPanelsMayEndWithColumnsThatNeedNoReflection) {
  const std::string narrow = " range=column config=strip:gram=1,panel_width=16,team=1,warps=4";
  const std::string broad = " range=column config=strip:gram=1,panel_width=32,team=1,warps=4";
  const auto requests = parse({"5x96" + broad, "5x75" + broad, "5x65" + narrow + ",peel=0",
                               "5x100x41" + broad, "5x80x100" + narrow, "5x70x90" + broad});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Problem& problem = plan.problem();
    const auto with_zero_columns = [&](int64_t first, int64_t end) {
      Matrix a = normal(problem, end);
      for (int64_t j = first; j < end; ++j) {
        for (int64_t i = 0; i < a.m; ++i) a(i, j) = 0;
      }
      return a;
    };
    const std::vector inputs = {normal(problem, 1), with_zero_columns(problem.n - 1, problem.n),
                                with_zero_columns(21, problem.n), with_zero_columns(21, 32),
                                with_zero_columns(21, 31)};
    expect_contract(plan, inputs);
    if (problem.m <= problem.n) {
      EXPECT_EQ(factor(plan, inputs)[0].tau.back(), 0);
    }
  });
}

TEST(Fallbacks, GramPanelsLeaveATriangleAloneButNotTheTiniestTail) {
  const auto requests = parse({"3x150x70 range=column config=strip:gram=1,panel_width=32,team=1,warps=4",
                               "3x700x40 range=full config=strip:gram=1,panel_width=16,team=2,warps=4"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Matrix upper = changed(normal(plan.problem(), 1), "upper", [](int64_t i, int64_t j, double x) {
      return i <= j && j != 7 ? static_cast<float>(x) : 0;
    });
    std::vector inputs(3, upper);
    inputs[1](10, 9) = 0x1p-100;
    inputs[2](upper.m - 1, 9) = 0x1p-100;
    const std::vector<Factored> results = factor(plan, inputs);
    EXPECT_EQ(results[0].h.values, upper.values);
    EXPECT_EQ(results[0].tau, std::vector(upper.n, 0.0));
    for (const int i : {1, 2}) {
      EXPECT_EQ(results[i].failure, "");
      EXPECT_NEAR(results[i].tau[9], 2, 1e-6);
    }
  });
}

TEST(Fallbacks, WideKeepsTheContractOnRepeatedColumns) {
  const auto requests = parse({"6x200x100 range=column config=wide:team=1",
                               "6x140x150 in=col out=row range=column config=wide:team=2"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Matrix stubborn = with_repeats(plan.problem(), 16);
    const auto with_gap = [&](int64_t gap) {
      return changed(family_input(plan.problem(), {Family::kDense, 0, 1}), "gap of " + std::to_string(gap),
                     [&](int64_t i, int64_t j, double x) {
                       return j == 2 || j == 3 || j == 3 + gap ? stubborn(i, 0) + x * 0x1p-14 : x;
                     });
    };
    expect_contract(plan, {stubborn, with_gap(13), with_gap(14), with_repeats(plan.problem(), 1),
                           changed(stubborn, "ones", [](int64_t, int64_t, double) { return 1; }),
                           changed(stubborn, "extreme columns", [](int64_t, int64_t j, double x) {
                             return std::ldexp(x, j % 2 == 0 ? 120 : -120);
                           })});
  });
}

// The small teams go straight to the loop. Conditioning cannot help the others, for the specks. Each pass
// gets as many columns further as rows are filled, and under 24 the loop takes over.
TEST(Fallbacks, WideFinishesPanelsOfManyDependentColumnsOneColumnAtATime) {
  const auto requests = parse({"6x200x100 range=column config=wide:team=1",
                               "6x140x150 in=col out=row range=column config=wide:team=2",
                               "6x400x70 range=column config=wide:team=4"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const Problem& problem = plan.problem();
    const Matrix stubborn = with_speck(with_few_rows(problem, 3, 12));
    expect_contract(
        plan, {stubborn, with_speck(with_few_rows(problem, 1)), with_speck(with_few_rows(problem, 23)),
               with_speck(with_few_rows(problem, 25)), with_speck(singular_pattern(problem)),
               changed(stubborn, "extreme columns",
                       [](int64_t, int64_t j, double x) { return std::ldexp(x, j % 2 == 0 ? 120 : -120); })});
  });
}

// With every slot full, and in a team that sums through global memory.
TEST(Fallbacks, WideLoopsOverTheColumnsOfItsLargestTeams) {
  const auto requests =
      parse({"1x1536x130 range=column config=wide:team=3", "1x2100x70 range=column config=wide:team=32"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    expect_contract(plan, {with_speck(with_few_rows(plan.problem(), 3, 12))});
  });
}

// Every column after the first repeats it, but for a part of its own that is far smaller than an eps of that.
TEST(Fallbacks, WideReflectsWhatIsLeftOfAColumnHoweverSmallItIs) {
  const Plan plan = plan_of("1x200x64 range=column config=wide:rows=256,columns=96,team=2");
  const Matrix parts = normal(plan.problem(), 1);
  const auto r_for = [&](int octaves) {
    const Matrix a = changed(parts, "small parts", [&](int64_t i, int64_t j, double x) {
      return i == 0 ? 1 : j == 0 ? 0 : std::ldexp(x, -octaves);
    });
    const Factored result = factor(plan, {a})[0];
    EXPECT_EQ(result.failure, "") << octaves;
    return changed(result.h, "", [&](int64_t i, int64_t j, double x) {
      return i > 0 && i <= j ? std::ldexp(x, octaves) : 0;
    });
  };
  const Matrix expected = r_for(20);
  EXPECT_GT(std::abs(expected(63, 63)), 5);
  for (const int octaves : {70, 85, 88, 91, 120})
    EXPECT_THAT(r_for(octaves).values, testing::Pointwise(testing::DoubleNear(1e-4), expected.values))
        << octaves;
}

// Column 10 is zero. Column 12 has no tail, and nothing reaches its row before its turn. The same goes for
// column 14, but for a tail whose inverse FP32 cannot hold.
TEST(Fallbacks, WideTellsAZeroTailFromATinyOne) {
  const auto tiny_entry_for = [&](const Plan& plan, const Matrix& dependent) {
    const Matrix a = changed(dependent, dependent.name, [](int64_t i, int64_t j, double x) {
      if (j == 14) return i == 12 ? 0x1p13 : i == 150 ? 0x1p-140 : 0;
      return j == 10 || (j == 12 && i != 12) || (j < 14 && j != 12 && (i == 12 || i == 150)) ? 0 : x;
    });
    const Factored result = factor(plan, {a})[0];
    EXPECT_EQ(result.failure, "") << a.name;
    EXPECT_EQ(result.tau[10], 0) << a.name;
    EXPECT_EQ(result.tau[12], 0) << a.name;
    EXPECT_EQ(result.tau[14], 1) << a.name;
    return std::abs(result.h(150, 14));
  };
  const Plan small = plan_of("1x200x70 range=column config=wide:team=2");
  EXPECT_EQ(tiny_entry_for(small, with_repeats(small.problem(), 4)), 1);
  EXPECT_FLOAT_EQ(tiny_entry_for(small, with_few_rows(small.problem(), 2, 9)), 1);
  // Conditioning leaves a tail that is no power of two.
  const Plan large = plan_of("1x400x70 range=column config=wide:team=4");
  for (const Matrix& a : {with_repeats(large.problem(), 4), with_few_rows(large.problem(), 2, 9)})
    EXPECT_FLOAT_EQ(tiny_entry_for(large, a), 1);
}

// The first `heavy` rows are 2^octaves times the rest, and the last `zero` rows are zero.
Matrix with_light_rows(const Problem& problem, int octaves, int64_t heavy, int64_t zero) {
  Matrix a = normal(problem, octaves);
  for (int64_t j = 0; j < a.n; ++j) {
    for (int64_t i = heavy; i < a.m; ++i) a(i, j) = i < a.m - zero ? std::ldexp(a(i, j), -octaves) : 0;
  }
  a.name = "rows lighter by 2^" + std::to_string(octaves);
  return a;
}

TEST(Fallbacks, LightRowsKeepTheirDigitsInPlaceToo) {
  const auto requests =
      parse({"8x200x68 in=col config=strip:panel_width=32,team=1,warps=4,peel=4",
             "8x1100x36 in=col config=strip:panel_width=16,team=2,warps=4,peel=0",
             "8x150x72 in=col config=blocked:panel_width=64,team=16", "8x150x72 in=col config=wide:team=1"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    std::vector<Matrix> inputs;
    for (const int octaves : {0, 11, 13, 15, 17, 30})
      inputs.push_back(with_light_rows(plan.problem(), octaves, 12, 0));
    inputs.push_back(with_light_rows(plan.problem(), 40, 20, 37));
    inputs.push_back(with_light_rows(plan.problem(), 24, plan.problem().m - 1, 0));
    expect_contract(plan, inputs, {.in_place = true});
  });
}

// Where each row is far below the last, the limit is LAPACK's own error, and only a T like larft's meets it.
TEST(Fallbacks, SteeplyGradedRowsFareAsInLapack) {
  const auto requests = parse({"100x19x45 config=strip:warps=2", "100x19x45 type=f64 config=strip:warps=1"});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    std::vector<Matrix> inputs;
    for (uint64_t seed = 0; seed < 100; ++seed)
      inputs.push_back(family_input(plan.problem(), {Family::kGraded, 2, seed}));
    expect_contract(plan, inputs);
  });
}

// A column that is scaled by its norm has more room below it than one that is scaled by its largest entry.
TEST(Fallbacks, WideKeepsLighterRowsInHalves) {
  const std::string request = "2x1100x130 config=wide:team=3";
  const Problem problem = parse_request(request).problem;
  const Matrix falling =
      changed(normal(problem, 16), "rows that fall by 2^16 without a step",
              [](int64_t i, int64_t, double x) { return x / std::exp2(std::min(i / 16.0, 16.0)); });
  const std::vector inputs = {falling, with_light_rows(problem, 27, 9, 0)};
  const std::vector<Factored> guarded = factor(plan_of(request), inputs);
  const std::vector<Factored> column = factor(plan_of(request + " range=column"), inputs);
  EXPECT_TRUE(guarded[0].same_bits(column[0]));
  EXPECT_EQ(guarded[0].failure, "");
  EXPECT_EQ(guarded[1].failure, "");
  EXPECT_NE(column[1].failure, "");
}

// The rows fall steeply in a triangle at the end. One entry left of it lets reflectors reach them.
TEST(Fallbacks, WideKeepsHalvesWhereNoReflectorTouchesTheLightRows) {
  const std::string request = "3x200 config=wide:team=2";
  const Problem problem = parse_request(request).problem;
  const Matrix triangle = changed(normal(problem, 1), "a light triangle", [](int64_t i, int64_t j, double x) {
    return i < 168 ? x : i > j ? 0 : std::ldexp(x, static_cast<int>(168 - i));
  });
  std::vector inputs(3, triangle);
  inputs[1](168, 167) = 1;
  inputs[2](199, 0) = 0x1p-31;
  const std::vector<Factored> guarded = factor(plan_of(request), inputs);
  const std::vector<Factored> column = factor(plan_of(request + " range=column"), inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(guarded[i].failure, "") << i;
    EXPECT_EQ(guarded[i].same_bits(column[i]), i == 0) << i;
  }
}

TEST(Fallbacks, OnlyMatricesWithLightRowsTakeTheFullRange) {
  const std::string request = "2x96x64 config=strip:gram=0,panel_width=16,team=1,warps=4";
  const Problem problem = parse_request(request).problem;
  const std::vector inputs = {with_light_rows(problem, 12, 9, 0), with_light_rows(problem, 20, 9, 0)};
  const std::vector<Factored> guarded = factor(plan_of(request), inputs);
  const std::vector<Factored> full = factor(plan_of(request + " range=full"), inputs);
  const std::vector<Factored> column = factor(plan_of(request + " range=column"), inputs);
  EXPECT_TRUE(guarded[0].same_bits(column[0]) && !guarded[0].same_bits(full[0]));
  EXPECT_TRUE(guarded[1].same_bits(full[1]));
  EXPECT_NE(column[1].failure, "");
}

// The cache finds a kernel by its name and its launch geometry.
TEST(Fallbacks, KernelsWithOneKeyHaveOneCode) {
  std::map<std::string, std::string> seen;
  int repeats = 0;
  for (const PlanRequest& request :
       parse({"1x300x9 config=blocked", "3x100000x16 config=blocked",
              "1x400x200 config=blocked:panel_width=32,panels=2 range=column",
              "2x999x3000 in=row,4000 config=blocked:panel_width=32,panels=2,ahead=1 range=column",
              "1x400x200 type=f64 config=blocked:panel_width=32,panels=1",
              "1x400x200 type=f64 config=blocked:panel_width=32,panels=2",
              "1x400x200 range=full config=blocked:panel_width=32,panels=1",
              "1x400x200 range=full config=blocked:panel_width=32,panels=2",
              "1x200 range=column config=wide:team=1", "999x131x70 range=column config=wide:team=1",
              "1x257 range=column config=wide:team=1", "9x200x65 range=column config=wide:team=1",
              "5x40 config=strip:warps=1,panel_width=16",
              "5000x40 in=row,41 config=strip:warps=1,panel_width=16", "1x20 config=registers:fold=0",
              "999x20 config=registers:fold=0",
              "1x9x7 op=lstsq pivoting=1 config=general:held=0,lanes=4,warps=1",
              "99x12x20 op=lstsq k=3 pivoting=1 in=col config=general:held=0,lanes=4,warps=1"})) {
    for (const codegen::KernelSource& kernel :
         runtime::make_blueprint(find_gpu("H100"), request, nullptr).schedule.kernels) {
      const std::string key =
          kernel.name + testing::PrintToString(std::tuple(kernel.threads, kernel.smem_bytes,
                                                          kernel.cluster_size, kernel.blocks_per_sm));
      const std::string code = codegen::generate(kernel, codegen::Stage::kLlvm);
      const auto [first, is_new] = seen.emplace(key, code);
      repeats += is_new ? 0 : 1;
      EXPECT_TRUE(first->second == code) << key;
    }
  }
  EXPECT_GE(repeats, 5);
}

}  // namespace
}  // namespace qrjit::contract
