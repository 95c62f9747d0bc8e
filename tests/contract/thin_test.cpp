// The thin template's crews and classes. The Numbers tests give it hard inputs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/contract/job.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

TEST(Thin, TakesCrewsFromPartOfAWarpToABlock) {
  for (const Family family : {Family::kMixed, Family::kStepped}) {
    expect_right({"19x33x8 config=thin:lanes=8", "11x130x1 in=col out=row config=thin:lanes=16",
                  "5x406x4 config=thin:lanes=32", "3x401x5 type=f64 config=thin:lanes=128",
                  "2x5000x3 config=thin:lanes=512"},
                 {family, 2});
  }
}

TEST(Thin, ServesASizeClassAndEveryOperationThatFactors) {
  const std::string config = " config=thin:rows=192,columns=8,lanes=32";
  expect_right({"6x129x2" + config, "6x192x8 op=qr positive=1" + config, "6x150x5 op=lstsq" + config});
}

TEST(Thin, IsNoDefaultPlan) {
  EXPECT_THAT(plan_of("5608x406x4").info().config, testing::Not(testing::StartsWith("thin")));
}

}  // namespace
}  // namespace qrjit::contract
