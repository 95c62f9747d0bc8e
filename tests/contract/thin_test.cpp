// The thin and flat templates' crews, classes and operations. The Numbers tests give them hard inputs.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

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
  expect_right({"6x129x2" + config, "6x192x8 op=qr positive=1" + config, "6x3x5 op=qr" + config,
                "2x130x3 op=qr mode=complete" + config, "6x150x5 op=lstsq" + config});
}

TEST(Thin, MakesQAndRInOneLaunch) {
  const std::vector<std::string> requests = {"19x33x8 op=qr config=thin:lanes=8",
                                             "7x100x1 op=qr positive=1 out=row config=thin:lanes=16",
                                             "3x401x5 op=qr positive=1 type=f64 config=thin:lanes=128",
                                             "2x9000x4 op=qr mode=r positive=1 config=thin"};
  for (const Family family : {Family::kMixed, Family::kGraded}) expect_right(requests, {family, 2});
  for (const std::string& request : requests) EXPECT_EQ(plan_of(request).info().launches, 1) << request;
}

TEST(Thin, ReadsAgainTheRowsThatItCannotHold) {
  const std::vector<std::string> requests = {"2x40001x1 config=thin", "3x9000x4 in=col config=thin",
                                             "3x6001x3 type=f64 config=thin", "2x17000x2 op=qr config=thin"};
  for (const std::string& request : requests)
    EXPECT_THAT(plan_of(request).info().kernels[0], testing::EndsWith("_far"));
  for (const Family family : {Family::kMixed, Family::kStepped}) expect_right(requests, {family, 2});
}

// Each matrix's second column has one entry below its first row, and that is the last. It is too small to
// square, too large, or zero.
TEST(Thin, FindsAColumnsSizeAndItsTailInTheFarRows) {
  const PlanRequest request = parse_request("3x17000x2 in=col config=thin");
  const std::vector<double> last = {0x1p-130, 0x1p120, 0};
  Job job(request.problem);
  for (int64_t matrix = 0; matrix < 3; ++matrix) {
    for (int64_t row = 0; row < 17000; ++row) {
      for (const int column : {0, 1}) job.set(&Problem::input, matrix, row, column, row == 0 ? 1 : 0);
    }
    job.set(&Problem::input, matrix, 16999, 1, last[matrix]);
  }
  EXPECT_EQ(job.run(request.options, /*in_place=*/true).failure(), "");
  for (int64_t matrix = 0; matrix < 3; ++matrix) {
    EXPECT_EQ(job.get(&Problem::output, matrix, 1, 1), -last[matrix]);
    EXPECT_EQ(job.get(&Problem::output, matrix, 16999, 1), last[matrix] > 0 ? 1 : 0);
  }
}

TEST(Flat, TakesEveryHeightAndCrew) {
  std::vector<std::string> requests = {"5x8x300 type=f64 config=flat:lanes=128",
                                       "5x4x70 in=col,5 out=col,4,281 config=flat:lanes=8",
                                       "5x3x70 type=f64 out=row config=flat:lanes=32"};
  for (int m = 1; m <= 8; ++m) requests.push_back("19x" + std::to_string(m) + "x33 config=flat:lanes=8");
  expect_right(requests);
}

TEST(Flat, ServesASizeClassAndQr) {
  const std::string config = " config=flat:rows=8,columns=192,lanes=32";
  expect_right({"6x1x129" + config, "6x5x3" + config, "6x8x192 op=qr positive=1" + config,
                "6x5x150 op=qr mode=r" + config});
}

}  // namespace
}  // namespace qrjit::contract
