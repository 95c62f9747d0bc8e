// The blocked template's parts that only matrices of several blocks reach.
#include <gtest/gtest.h>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

TEST(Blocked, FactorsBesideItsFarUpdates) {
  expect_right({"2x200x190 config=blocked:panel_width=32,panels=2,ahead=1,team=66",
                "2x130x301 out=row type=f64 config=blocked:panel_width=32,panels=2,ahead=1,team=66",
                "2x320x290 range=column config=blocked:panel_width=64,panels=2,ahead=1,team=66",
                "2x333x290 range=column config=blocked:panel_width=64,panels=4,team=66",
                "2x200x170 range=column portable=1 config=blocked:panel_width=64,panels=1,ahead=1,team=66"});
}

// Their tasks go round the ring, and have several chains of sums. Odd heights move an entry at a time.
TEST(Blocked, UpdatesDoublesInLongTasks) {
  const std::string config = " type=f64 range=column config=blocked:panel_width=32,team=1,panels=";
  expect_right({"1x700x170" + config + "4", "1x701x100 op=qr" + config + "2",
                "1x640x70 out=row" + config + "1", "1x600x100 portable=1" + config + "2"});
}

// Memory is so busy here that a bulk copy would overtake the loads from its buffer, if it could.
TEST(Blocked, RefillsNoBufferThatIsStillRead) {
  if (!on_gpu()) GTEST_SKIP() << "the simulator's loads take no time";
  const Plan plan =
      plan_of("1x100000x160 type=f64 range=column config=blocked:panel_width=32,panels=1,ahead=0");
  expect_contract(plan, {family_input(plan.problem(), {Family::kDense, 0, 1})});
}

// The same for the small tiles of several panels, where it happens far more seldom.
TEST(Blocked, GivesALargeMatrixOfDoublesTheSameBitsEveryTime) {
  if (!on_gpu()) GTEST_SKIP() << "the simulator's loads take no time";
  const PlanRequest request = parse_request("1x8192 type=f64 config=blocked:panel_width=32,panels=4,ahead=1");
  Job first(request.problem, {Family::kDense, 0});
  Job again(request.problem, {Family::kDense, 0});
  first.run(request.options);
  for (int run = 0; run < 10; ++run) EXPECT_TRUE(again.run(request.options).same_results(first)) << run;
}

TEST(Blocked, FormsQFromThePanelsThatItPublished) {
  const std::string config = " config=blocked:panel_width=32,panels=2,team=66";
  for (const Family family : {Family::kMixed, Family::kStepped})
    expect_right({"2x200x150 op=qr" + config, "2x131x70 op=qr mode=complete" + config}, {family, 2});
}

// Thirds take half as much room again, which a tall matrix that keeps all its panels does not have.
TEST(Blocked, KeepsTheFullRangeInThirdsWhereTheyFit) {
  if (device().gpu().compute_capability != 90) GTEST_SKIP() << "thirds need Hopper";
  const std::string config = " range=full config=blocked:panel_width=32,panels=4,team=";
  for (const auto& [text, fits] : {std::pair{"2x300x270" + config + "66,ahead=1", true},
                                   {"1x200x150 op=qr" + config + "132", true},
                                   {"1x200x9 op=ormqr k=170" + config + "132", true},
                                   {"1x900x100 op=qr" + config + "1", false}}) {
    EXPECT_EQ(plan_of(text).info().kernels.at(0).find("thirds") != std::string::npos, fits) << text;
    expect_right({text}, {Family::kGraded, 2});
  }
}

TEST(Blocked, MakesQrPositiveWithNoMoreLaunches) {
  const std::string several = " config=blocked:panel_width=32,panels=2,team=66";
  for (const std::string& text :
       std::vector<std::string>{"2x200x150 op=qr" + several, "2x131x70 op=qr mode=complete out=row" + several,
                                "2x130x160 op=qr type=f64 r=row" + several, "3x140x70 op=qr" + several,
                                "2x200x70 op=qr mode=r" + several, "2x700x13 op=qr config=blocked:team=66"}) {
    for (const Family family : {Family::kMixed, Family::kStepped})
      expect_right({text + " positive=1"}, {family, 2});
  }
  const auto launches = [](const std::string& text) {
    const PlanRequest request = parse_request(text);
    return describe_plan(device().gpu(), request.problem, request.options).launches;
  };
  for (const std::string& text :
       {"2x200x150 op=qr" + several, std::string("1x3000000x13 op=qr config=blocked")})
    EXPECT_EQ(launches(text + " positive=1"), launches(text)) << text;
}

TEST(Blocked, AppliesAndFormsGivenReflectors) {
  const std::string config = " type=f64 in=col config=blocked:panel_width=32,panels=4,team=66";
  expect_right({"2x200x170 op=orgqr k=140" + config, "2x200x9 op=ormqr k=170" + config,
                "2x200x131 op=ormqr k=100 transpose=1" + config,
                "2x300x13 op=orgqr k=11 in=col config=blocked", "2x300x13 op=lstsq config=blocked"});
}

}  // namespace
}  // namespace qrjit::contract
