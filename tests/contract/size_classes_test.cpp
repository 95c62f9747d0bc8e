// Kernels that serve a range of shapes, and warming them by bounds.
#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "runtime/device/compiler.h"
#include "runtime/planning/planner.h"
#include "runtime/planning/size_classes.h"
#include "templates/size_class.h"
#include "tests/contract/job.h"
#include "tests/runtime/support.h"

namespace qrjit::contract {
namespace {

using std::to_string;
using templates::class_size;

std::string in_class(int64_t m, int64_t n, const std::string& rest = "") {
  return "2x" + to_string(m) + "x" + to_string(n) + rest + " config=rows=" + to_string(class_size(m)) +
         ",columns=" + to_string(class_size(n));
}

TEST(SizeClasses, HoldAtBothEndsOfTheirRows) {
  for (int64_t m = 1; m <= (on_gpu() ? 16384 : runtime::kAlwaysClassed); m = class_size(m) + 1) {
    const int64_t n = m <= 96 ? 5 : 33;
    expect_right({in_class(m, n, " range=column"), in_class(class_size(m), class_size(n), " range=column")},
                 {Family::kDense, 2});
  }
}

TEST(SizeClasses, HoldAtBothEndsOfTheirColumns) {
  for (int64_t n = 1; n <= 128; n = class_size(n) + 1)
    expect_right({in_class(13, n, " type=f64"), in_class(16, class_size(n), " type=f64")});
}

TEST(SizeClasses, TakeEveryOperationAndAnySmallerMatrix) {
  const std::map<std::string, std::vector<std::string>> shapes_of_plans = {
      {"op=qr positive=1 config=registers:rows=12,columns=8", {"9x12x8", "9x3x7", "9x7x3", "9x1x1"}},
      {"op=qr mode=complete out=row config=registers:rows=8,columns=12", {"9x8x12", "9x7x2"}},
      {"op=ormqr k=3 config=registers:rows=12,columns=48", {"3x12x48", "3x5x1"}},
      {"op=qr positive=1 type=f64 config=strip:rows=48,columns=64",
       {"2x48x64", "2x47x18", "2x18x47", "2x1x1"}},
      {"op=orgqr in=col config=strip:rows=64,columns=48", {"2x64x48", "2x35x34", "2x3x2"}},
      {"op=lstsq k=2 type=f64 config=strip:rows=48,columns=32", {"2x41x19"}},
      {"op=qr range=column config=wide:rows=192,columns=96,team=1", {"2x192x96", "2x129x65", "2x3x2"}},
      {"in=col config=strip:rows=384,columns=96,team=2,warps=4,gram=1", {"1x384x65", "1x66x70", "1x5x33"}}};
  for (const auto& [plan, shapes] : shapes_of_plans) {
    for (std::string request : shapes) expect_right({request.append(" " + plan)});
  }
  expect_right({"2x130x70 config=strip:rows=192,columns=96,panel_width=32"}, {Family::kGraded, 2});
}

TEST(SizeClasses, NameWhatDoesNotFit) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"1x70x9 config=rows=64", "parameter rows cannot be 64 for 70 rows; it can be 96"},
           {"1x70x9 config=columns=20", "parameter columns cannot be 20 for 9 columns; it can be 24"},
           {"1x300x9 config=blocked:rows=384", "'blocked' does not take a size class"}}) {
    const PlanRequest request = parse_request(text);
    EXPECT_THAT([&] { describe_plan(find_gpu("H100"), request.problem, request.options); },
                test::fails(ErrorCode::kInfeasible, cause));
  }
}

class ClassedPlans : public test::Sandbox {
 protected:
  std::map<std::string, codegen::KernelSource> kernels_of(const std::vector<PlanRequest>& requests) const {
    const runtime::UserTuning tuning{runtime::Settings()};
    std::map<std::string, codegen::KernelSource> kernels;
    for (const PlanRequest& request : requests) {
      for (const auto& source : runtime::make_blueprint(gpu_, request, &tuning).schedule.kernels)
        kernels.emplace(runtime::kernel_id(source), source);
    }
    return kernels;
  }

  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  const GpuInfo gpu_ = find_gpu("H100");

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the cases must repeat.
};

TEST_F(ClassedPlans, AreTheDefaultButForShippedSizesAndLongJobs) {
  const auto is_classed = [&](const std::string& text) {
    return describe_plan(gpu_, parse_request(text).problem).config.find("rows=") != std::string::npos;
  };
  EXPECT_TRUE(is_classed("41x175"));
  EXPECT_TRUE(is_classed("1x3000x200"));
  EXPECT_FALSE(is_classed("40x176"));
  EXPECT_FALSE(is_classed("41x176"));
  EXPECT_FALSE(is_classed("1x2048"));
  EXPECT_FALSE(is_classed("900x3000x200"));
  set("QRJIT_SIZE_CLASSES", "0");
  EXPECT_FALSE(is_classed("41x175"));
}

TEST_F(ClassedPlans, ATensorNetworksShapesNeedFewKernels) {
  std::vector<PlanRequest> requests(150, parse_request("1x1 op=qr type=f64"));
  for (PlanRequest& request : requests) {
    request.problem.m = up_to(190);
    request.problem.n = up_to(110);
  }
  EXPECT_LE(kernels_of(requests).size(), 16);
}

TEST_F(ClassedPlans, WarmingUpToASizeLeavesNothingToCompile) {
  for (const char* text : {"1x130x64", "1x50x36 op=qr positive=1 type=f64 out=row"}) {
    const PlanRequest bounds = parse_request(text);
    const auto warmed = kernels_of(requests_up_to(gpu_, bounds));
    for (int i = 0; i < 200; ++i) {
      // Every fourth has a size of the shipped table.
      PlanRequest request = bounds;
      request.problem.batch = up_to(int64_t{1} << up_to(20));
      request.problem.m = i % 4 == 0 ? bounds.problem.n / 32 * 32 : up_to(bounds.problem.m);
      request.problem.n = i % 4 == 0 ? request.problem.m : up_to(bounds.problem.n);
      for (const auto& kernel : kernels_of({request}))
        EXPECT_TRUE(warmed.contains(kernel.first)) << kernel.first << " of " << format_request(request);
    }
  }
  EXPECT_THAT([&] { requests_up_to(gpu_, parse_request("1x2000x8")); }, test::is_refused("at most 1024"));
  EXPECT_THAT([&] { requests_up_to(gpu_, parse_request("1x8 op=lstsq")); },
              test::is_refused("only geqrf and qr"));
}

TEST_F(ClassedPlans, AKernelsCodeDoesNotDependOnTheShape) {
  for (const std::string plan : {" op=qr positive=1 type=f64 config=strip:rows=64,warps=2",
                                 " op=ormqr k=5 config=strip:rows=64,warps=2,panel_width=16",
                                 " op=qr mode=complete config=registers:rows=64,columns=32,fold=0"}) {
    const auto first = kernels_of({parse_request("1x64x32" + plan)});
    int shared = 0;
    for (const auto& [id, source] : kernels_of({parse_request("1x19x17" + plan)})) {
      if (!first.contains(id)) continue;
      ++shared;
      EXPECT_TRUE(generate(source, codegen::Stage::kLlvm) == generate(first.at(id), codegen::Stage::kLlvm))
          << id;
    }
    EXPECT_EQ(shared, first.size()) << plan;
  }
}

}  // namespace
}  // namespace qrjit::contract
