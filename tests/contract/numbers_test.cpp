// The accuracy contract on hard values, for every template and configuration.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "qrjit/cache.hpp"
#include "runtime/planning/config_text.h"
#include "runtime/verify/random.h"
#include "templates/catalog.h"
#include "tests/contract/hard_inputs.h"
#include "tests/contract/known_answers.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

TEST(Numbers, EveryTemplateIsASubject) {
  if (std::getenv("QRJIT_TEST_SHAPES") != nullptr) GTEST_SKIP() << "the shapes were chosen by hand";
  std::set<std::string> found = {"general", "narrow"};  // They take no real geqrf, and have their own tests.
  for (const PlanRequest& request : subjects())
    found.insert(runtime::parse_config(request.options.config).name);
  for (const std::string& name : templates::template_names()) {
    EXPECT_TRUE(found.contains(name)) << "add a shape that suits " << name;
  }
  RecordProperty("subjects", static_cast<int>(subjects().size()));
}

TEST(Numbers, EveryFamily) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    std::vector<Matrix> inputs;
    for (const Family family : all_families()) {
      if (family != Family::kMixed) inputs.push_back(family_input(plan.problem(), {family, 2, index}));
    }
    expect_contract(plan, inputs);
  });
}

TEST(Numbers, HardKinds) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    std::vector<Matrix> inputs;
    for (int kind = 0; kind < hard_kinds(); ++kind) inputs.push_back(hard_input(plan.problem(), kind, index));
    expect_contract(plan, inputs);
  });
}

// Truncation in a sum of one sign does not average out. These plans give each warp the most tiles that it can
// hold.
TEST(Numbers, LongSumsOfOneSign) {
  std::vector<PlanRequest> requests;
  for (const std::string plan : {"1x2304x40 config=strip:panel_width=16,team=1,warps=8",
                                 "1x2304x40 range=full config=strip:panel_width=16,team=1,warps=8",
                                 "1x18400x48 config=strip:panel_width=32,team=16,warps=8"})
    requests.push_back(parse_request(plan + ",gram=0"));
  for_each_plan(requests, [](const Plan& plan, size_t) {
    Matrix hilbert(plan.problem().m, plan.problem().n);
    hilbert.name = "Hilbert";
    for (int64_t j = 0; j < hilbert.n; ++j) {
      for (int64_t i = 0; i < hilbert.m; ++i) hilbert(i, j) = 1 / static_cast<double>(i + j + 1);
    }
    expect_contract(plan, {hilbert});
  });
}

TEST(Numbers, TailsLostToCancellation) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    const size_t seeds = on_gpu() ? 12 : 2;
    std::vector<Matrix> inputs;
    for (size_t seed = 0; seed < seeds; ++seed)
      inputs.push_back(tiny_tail(plan.problem(), index * seeds + seed));
    expect_contract(plan, inputs);
  });
}

void expect_answers(const Plan& plan, const std::vector<Embedding>& embeddings) {
  std::vector<Matrix> inputs;
  for (const Embedding& embedding : embeddings) inputs.push_back(embedding.matrix());
  const std::vector<Factored> results = factor(plan, inputs);
  for (size_t index = 0; index < results.size(); ++index) embeddings[index].expect_answers(results[index]);
}

TEST(Numbers, KnownAnswers) {
  std::set<std::pair<int64_t, int64_t>> shapes;
  for (const KnownAnswer& known : known_answers()) shapes.emplace(known.m(), known.n());
  std::vector<PlanRequest> requests;
  for (const auto& [m, n] : shapes) requests.push_back({{.m = m, .n = n}});
  for_each_plan(requests, [](const Plan& plan, size_t) {
    std::vector<Embedding> alone;
    for (const KnownAnswer& known : known_answers()) {
      if (known.m() != plan.problem().m || known.n() != plan.problem().n) continue;
      ASSERT_TRUE(alone.emplace_back(Matrix(known.m(), known.n()), 0).add(known));
    }
    expect_answers(plan, alone);
  });
}

TEST(Numbers, KnownAnswersWithinLargeMatrices) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    const Matrix background = family_input(plan.problem(), {.seed = index});
    // At the start, and late enough to follow block updates and straddle a panel's edge.
    const int64_t late = std::max<int64_t>(0, std::min(background.m, background.n) - 32);
    std::vector<Embedding> embeddings;
    for (const int64_t first_column : std::set{int64_t{0}, late}) {
      embeddings.emplace_back(background, first_column);
      for (const KnownAnswer& known : known_answers()) {
        ASSERT_TRUE(embeddings.back().add(known) ||
                    embeddings.emplace_back(background, first_column).add(known));
      }
    }
    expect_answers(plan, embeddings);
  });
}

// Its square underflows even after a column has been scaled up, but only a tail of zeros goes unreflected.
TEST(Numbers, TheTiniestTailIsStillReflected) {
  for_each_plan(subjects(), [](const Plan& plan, size_t) {
    const Problem& problem = plan.problem();
    const std::vector<int64_t> columns = {0, std::min(problem.m - 1, problem.n) - 1};
    std::vector<Matrix> inputs;
    for (const int64_t j : columns) {
      Matrix& a = inputs.emplace_back(problem.m, problem.n);
      for (int64_t i = 0; i < std::min(a.m, a.n); ++i) a(i, i) = 1;
      a(a.m - 1, j) = problem.scalar == Scalar::kF32 ? 1e-35 : 1e-300;
    }
    const std::vector<Factored> results = factor(plan, inputs);
    for (size_t at = 0; at < columns.size(); ++at) {
      EXPECT_EQ(results[at].failure, "");
      EXPECT_NEAR(results[at].tau[columns[at]], 2, 1e-5) << "column " << columns[at];
      EXPECT_NEAR(results[at].h(columns[at], columns[at]), -1, 1e-5) << "column " << columns[at];
    }
  });
}

std::vector<Matrix> spoiled_copies(const Matrix& clean) {
  const int64_t last_row = clean.m - 1;
  const int64_t last_column = clean.n - 1;
  std::vector<Matrix> copies(5, clean);
  copies[0].name = "a zero pivot above a NaN";
  std::fill_n(&copies[0](0, 0), clean.m, 0.0);
  copies[0](last_row, 0) = NAN;
  copies[1].name = "a NaN in the last entry";
  copies[1](last_row, last_column) = NAN;
  copies[2].name = "an infinite pivot";
  copies[2](0, 0) = INFINITY;
  copies[3].name = "an infinity among zeros";
  std::fill(copies[3].values.begin(), copies[3].values.end(), 0.0);
  copies[3](last_row, last_column / 2) = -INFINITY;
  copies[4].name = "nothing but NaN";
  std::fill(copies[4].values.begin(), copies[4].values.end(), NAN);
  return copies;
}

TEST(Numbers, NanShowsInItsOwnMatrixAndNoOther) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    const Matrix clean = family_input(plan.problem(), {.seed = index});
    const Factored expected = factor(plan, {clean})[0];
    std::vector<Matrix> inputs;
    for (const Matrix& spoiled : spoiled_copies(clean)) inputs.insert(inputs.end(), {spoiled, clean});
    const std::vector<Factored> results = factor(plan, inputs);
    for (size_t at = 0; at < inputs.size(); at += 2) {
      EXPECT_FALSE(results[at].finite()) << inputs[at].name << " does not show";
      EXPECT_TRUE(results[at + 1].same_bits(expected)) << inputs[at].name << " changed its neighbour";
    }
  });
}

TEST(Numbers, BitsDoNotDependOnTheRunThePlaceOrTheNeighbours) {
  for_each_plan(subjects(), [](const Plan& plan, size_t index) {
    // Neighbours that take different paths through a kernel.
    std::vector<Matrix> inputs;
    for (const Family family : {Family::kDense, Family::kRankDeficient, Family::kNearCollinear}) {
      inputs.push_back(family_input(plan.problem(), {family, 0, index}));
    }
    const std::vector<Factored> first = factor(plan, inputs);
    std::rotate(inputs.begin(), inputs.begin() + 1, inputs.end());
    const std::vector<Factored> second = factor(plan, inputs, {1, 3, 1});
    for (size_t at = 0; at < inputs.size(); ++at) {
      EXPECT_TRUE(second[at].same_bits(first[(at + 1) % inputs.size()])) << inputs[at].name;
    }
  });
}

int64_t draw_size(verify::Random& random, int64_t most) {
  const int64_t size = 1 + random.below(std::max<int64_t>(2, most >> random.below(4)));
  return random.below(4) == 0 ? (size + 15) / 16 * 16 : size;
}

Layout draw_layout(verify::Random& random, const Problem& problem) {
  const Order order = random.below(2) == 0 ? Order::kRowMajor : Order::kColumnMajor;
  const int64_t length = order == Order::kRowMajor ? problem.n : problem.m;
  const int64_t lines = order == Order::kRowMajor ? problem.m : problem.n;
  const int64_t padded = length + random.below(6);
  switch (random.below(4)) {
    case 0:
      return {order};
    case 1:  // Side by side.
      return {order, padded * problem.batch, padded};
    case 2:  // Aligned for vector accesses, with gaps.
      return {order, (padded + 3) / 4 * 4};
    default:
      return {order, padded, padded * lines + random.below(6)};
  }
}

PlanRequest draw_request(verify::Random& random) {
  const int64_t most = on_gpu() ? 400 : 80;
  Problem problem = {.batch = 1 + random.below(on_gpu() ? 9 : 3), .m = draw_size(random, most)};
  problem.n = random.below(3) == 0 ? problem.m : draw_size(random, most);
  if (problem.n <= 40 && random.below(4) == 0) problem.m *= 8 << random.below(4);
  problem.scalar = random.below(4) == 0 ? Scalar::kF64 : Scalar::kF32;
  problem.input = draw_layout(random, problem);
  problem.output = random.below(3) == 0 ? problem.input : draw_layout(random, problem);
  problem.tau_stride = std::min(problem.m, problem.n) + random.below(3);
  const std::vector<PlanRequest> choices =
      candidates(problem, random.below(6) == 0 ? Range::kFull : Range::kDefault);
  return choices[random.below(std::ssize(choices))];
}

Matrix draw_input(verify::Random& random, const Problem& problem) {
  const uint64_t seed = random.below(1'000'000);
  if (random.below(2) == 0) return hard_input(problem, static_cast<int>(random.below(hard_kinds())), seed);
  const std::vector<Family> families = all_families();
  Matrix a = family_input(
      problem, {families[random.below(std::ssize(families))], static_cast<int>(random.below(13)), seed});
  const int64_t decades = random.below(2) * (random.below(71) - 35);
  const double scale = std::pow(10.0, decades);
  for (double& value : a.values) value *= scale;
  a.name += " times 1e" + std::to_string(decades);
  return a;
}

// QRJIT_TEST_SEED draws other cases.
TEST(Numbers, RandomShapesLayoutsAndConfigurations) {
  const char* seed = std::getenv("QRJIT_TEST_SEED");
  verify::Random random(seed != nullptr ? std::stoull(seed) : 1);
  std::vector<PlanRequest> requests(on_gpu() ? 64 : 40);
  for (PlanRequest& request : requests) request = draw_request(random);
  for_each_plan(requests, [&](const Plan& plan, size_t index) {
    const Problem& problem = plan.problem();
    verify::Random own = random.fork(index);
    const auto offset = [&] { return static_cast<int>(own.below(2) * own.below(8)); };
    for (int call = 0; call < (on_gpu() ? 32 : 4); ++call) {
      const Placement placement = {offset(), offset(), offset(),
                                   problem.input == problem.output && call % 2 == 1};
      SCOPED_TRACE(testing::Message()
                   << "offsets " << placement.input_offset << ", " << placement.output_offset << ", "
                   << placement.tau_offset << (placement.in_place ? ", in place" : ""));
      std::vector<Matrix> inputs(problem.batch);
      for (Matrix& input : inputs) input = draw_input(own, problem);
      expect_contract(plan, inputs, placement);
    }
  });
}

}  // namespace
}  // namespace qrjit::contract
