// The wide template's parts that only matrices of several tiles reach.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "qrjit/cache.hpp"
#include "tests/contract/hard_inputs.h"
#include "tests/contract/harness.h"
#include "tests/contract/job.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

class Wide : public testing::Test {
 protected:
  void SetUp() override {
    if (device().gpu().compute_capability != 90) GTEST_SKIP() << "the template needs Hopper";
  }
};

TEST_F(Wide, FillsEverySlotOfABlockOrATeam) {
  expect_right({"2x512x200 range=column config=wide:team=1", "1x1100x135 range=column config=wide:team=3",
                "1x4100x70 in=col out=row range=column config=wide:team=16"});
}

TEST_F(Wide, TakesMoreStripsThanItHasTeamsAndStripsWithNoPanel) {
  expect_right({"34x130x70 range=column config=wide:team=2", "2x130x333 range=column config=wide:team=2"});
}

TEST_F(Wide, SumsThroughGlobalMemoryWhereATeamIsTooLargeForACluster) {
  expect_right({"2x2100x130 range=column config=wide:team=32", "1x4200x70 op=qr config=wide:team=32"});
}

TEST_F(Wide, MakesTheDiagonalPositiveInItsOwnKernels) {
  const std::vector<std::string> requests = {
      "2x200x150 op=qr positive=1 range=column config=wide:team=2",
      "2x140x270 op=qr positive=1 range=column r=row config=wide:team=1",
      "1x200x70 op=qr positive=1 range=column mode=complete config=wide:team=1"};
  expect_right(requests);
  for (const std::string& text : requests) {
    const PlanRequest request = parse_request(text);
    EXPECT_EQ(describe_plan(device().gpu(), request.problem, request.options).launches, 3)
        << "with the clearing";
  }
}

TEST_F(Wide, FormsQFromThePanelsThatItPublished) {
  const std::string config = " config=wide:rows=256,columns=256,team=2";
  for (const Family family : {Family::kRankDeficient, Family::kStepped}) {
    expect_right({"2x200x150 op=qr" + config, "2x131x200 op=qr positive=1" + config}, {family, 2});
  }
  expect_right(
      {"2x200x70 op=qr mode=complete range=column" + config, "2x200x130 op=qr mode=r range=column" + config});
}

TEST_F(Wide, PeelsTheFirstColumnOfASizeOneAboveItsTiles) {
  expect_right({"2x513x130 range=column config=wide:team=1", "2x200x65 in=col out=row config=wide:team=2",
                "2x129x200 op=qr positive=1 config=wide:team=1", "2x257x129 op=qr config=wide:team=2",
                "1x129x70 op=qr mode=complete range=column config=wide:team=1",
                "1x2100x65 op=qr mode=r range=column config=wide:team=32"});
}

// The graded one goes to the twin, which must find its first column untouched.
TEST_F(Wide, PeelsHardInputsInPlace) {
  const Plan plan = plan_of("4x129x70 in=col config=wide:team=1");
  const Matrix dense = family_input(plan.problem(), {Family::kDense, 0, 1});
  const Matrix no_tail =
      changed(dense, "no tail", [](int64_t i, int64_t j, double x) { return i > 0 && j == 0 ? 0 : x; });
  std::vector inputs = {
      changed(dense, "one row", [](int64_t i, int64_t, double x) { return i == 0 ? x : 0; }), no_tail,
      family_input(plan.problem(), {Family::kGraded, 2, 1})};
  for (int kind = 0; kind < hard_kinds(); ++kind) inputs.push_back(hard_input(plan.problem(), kind, 1));
  expect_contract(plan, inputs, {.in_place = true});

  Matrix with_nan = dense;
  with_nan(128, 0) = std::nan("");
  const std::vector<Factored> results = factor(plan, {with_nan, no_tail});
  EXPECT_FALSE(results[0].finite());
  EXPECT_EQ(results[1].tau[0], 0);
  EXPECT_EQ(results[1].h(0, 0), no_tail(0, 0));
}

// Three and four slots fetch V twice.
TEST_F(Wide, KeepsTheFullRangeWithAnyNumberOfSlots) {
  for (const Family family : {Family::kGraded, Family::kStepped}) {
    expect_right({"2x512x200 range=full config=wide:team=2", "1x1100x135 in=col out=row config=wide:team=3",
                  "1x1025x130 op=qr config=wide:team=2", "2x140x270 op=qr positive=1 config=wide:team=2"},
                 {family, 2});
  }
}

TEST_F(Wide, IsItsOwnTwinInAClusterWhosePanelsFit) {
  const auto twin_of = [](const std::string& text) {
    const PlanRequest request = parse_request(text);
    return describe_plan(find_gpu("H100"), request.problem, request.options)
        .kernels.at(request.problem.operation == Operation::kQr ? 2 : 1);
  };
  EXPECT_THAT(twin_of("1x8192 config=wide:team=16"), testing::HasSubstr("wide_f32_range"));
  EXPECT_THAT(twin_of("1x8192x512 config=wide:team=16"), testing::HasSubstr("wide_f32_range"));
  EXPECT_THAT(twin_of("640x512 config=wide:team=1"), testing::HasSubstr("strip"));
  // Of two twins with the same rows, each gets a team that suits its own work.
  EXPECT_THAT(twin_of("1x8192x512 op=qr config=wide:team=32"), testing::ContainsRegex("strip.*_team16_"));
  EXPECT_THAT(twin_of("1x8192x3072 op=qr config=wide:team=16"), testing::ContainsRegex("strip.*_team8_"));
}

TEST_F(Wide, LeavesLightRowsToBlockedOneMatrixAtATime) {
  const std::string text = "3x16000x70 in=col config=wide:team=128";
  const Plan plan = plan_of(text);
  ASSERT_THAT(plan.info().kernels.at(1), testing::HasSubstr("blocked"));
  const Matrix graded = family_input(plan.problem(), {Family::kGraded, 2, 1});
  const std::vector<Factored> results = factor(
      plan, {graded, family_input(plan.problem(), {Family::kDense, 0, 1}), graded}, {.in_place = true});
  for (const Factored& result : results) EXPECT_EQ(result.failure, "");
  EXPECT_TRUE(results[0].same_bits(results[2]));
}

}  // namespace
}  // namespace qrjit::contract
