// The registers template: complex matrices, pivoting, and least squares in one kernel.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"
#include "tests/runtime/support.h"

namespace qrjit::contract {
namespace {

using testing::ElementsAre;

constexpr runtime::Role kInput = &Problem::input;
constexpr runtime::Role kOutput = &Problem::output;
constexpr runtime::Role kOperand = &Problem::operand;

PlanRequest request_of(const std::string& text, const std::string& parameters = "fold=0") {
  return parse_request(text + " config=registers:" + parameters);
}

// Its batch has one matrix of each hard kind. Complex rows and columns are turned by angles, which keeps
// norms.
void expect_hard_kinds(PlanRequest request) {
  Problem& problem = request.problem;
  const double turn = runtime::is_complex(problem.scalar) ? 0.7 : 0;
  const Problem real = {.m = problem.m, .n = problem.n, .scalar = runtime::real_scalar(problem.scalar)};
  problem.batch = hard_kinds();
  Job job(problem);
  for (int kind = 0; kind < problem.batch; ++kind) {
    const Matrix a = hard_input(real, kind, 2);
    for (int i = 0; i < a.m * a.n; ++i) {
      const int row = i % static_cast<int>(a.m);
      const int column = i / static_cast<int>(a.m);
      job.set(kInput, kind, row, column, a(row, column) * std::polar(1.0, turn * (3 * row + column)));
    }
  }
  EXPECT_EQ(job.run(request.options).failure(), "") << format_request(request);
}

// Runs least squares, and returns the residuals.
std::vector<float> residuals_of(Job& job, const PlanOptions& options) {
  std::vector<float> residuals(job.problem().batch * job.problem().k);
  const Plan plan(device(), job.problem(), options);
  const Stream stream(device());
  const Buffer workspace(device(), plan.workspace_bytes());
  const Buffer buffer(device(), residuals.size() * sizeof(float));
  Arguments call = job.upload(stream);
  call.workspace = workspace.data();
  call.workspace_bytes = workspace.size();
  call.residuals = buffer.data();
  plan.execute(call, stream.handle());
  device().copy(residuals.data(), buffer.data(), buffer.size(), stream.handle());
  job.download(stream);
  device().synchronize(stream.handle());
  return residuals;
}

double squared_residual(Job& job, int64_t matrix, int64_t side) {
  double sum = 0;
  for (int64_t i = 0; i < job.problem().m; ++i) {
    std::complex<double> error = -job.get_complex(kOperand, matrix, i, side);
    for (int64_t j = 0; j < job.problem().n; ++j)
      error += job.get_complex(kInput, matrix, i, j) * job.get_complex(kOutput, matrix, j, side);
    sum += std::norm(error);
  }
  return sum;
}

TEST(Registers, AreChosenForTinyProblemsOfEveryKind) {
  for (const std::string shape : {"1x3", "1x32", "20x30x9", "65536x16", "4096x32"}) {
    for (const char* kind : {" type=c64", " type=c128", " pivoting=1", " op=qr pivoting=1 type=c128",
                             " op=lstsq", " op=lstsq k=3 type=c64"}) {
      const PlanInfo plan = describe_plan(find_gpu("H100"), parse_request(shape + kind).problem);
      EXPECT_THAT(plan.config, testing::StartsWith("registers")) << shape << kind;
      EXPECT_EQ(plan.launches, 1) << shape << kind;
    }
  }
  for (const char* text : {"9x3x5 op=lstsq", "9x5x3 op=lstsq pivoting=1", "9x0x3 pivoting=1", "9x33 type=c64",
                           "9x40x3 op=qr mode=complete type=c64", "9x5x3 op=lstsq k=33 type=c64"}) {
    EXPECT_THAT(describe_plan(find_gpu("H100"), parse_request(text).problem).config,
                testing::StartsWith("general"))
        << text;
  }
}

TEST(Registers, HoldForHardComplexAndPivotedInputs) {
  for (const PlanRequest& request :
       {request_of("1x12x7 type=c64", "fold=1"), request_of("1x6x9 type=c128 in=col out=row"),
        request_of("1x12x7 pivoting=1", "fold=1"), request_of("1x6x9 pivoting=1 type=f64"),
        request_of("1x7 op=qr pivoting=1 positive=1 type=c64", "fold=1"),
        request_of("1x7x5 op=qr mode=complete pivoting=1 type=c128", "rows=8,columns=8")})
    expect_hard_kinds(request);
}

// The longest columns leave no room to keep a reflector.
TEST(Registers, TakeTheLongestAndShortestColumnsAndComplexReflectors) {
  expect_right({"3x1x5 pivoting=1 type=c64 config=registers", "3x32x5 op=qr type=c128 config=registers",
                "3x9x7 op=orgqr k=5 type=c64 config=registers",
                "3x6x40 op=ormqr k=5 transpose=1 type=c64 in=col config=registers",
                "3x5x6 op=ormqr k=4 side=right type=c128 config=registers"});
}

TEST(Registers, BreakTiesAsLapackDoesAndPutLeadingColumnsFirst) {
  const PlanRequest request = request_of("3x3x6 pivoting=1", "fold=1");
  Job job(request.problem, {Family::kDense, 8});
  // The first step swaps columns 0 and 4, so column 1 is the first of the tied ones.
  const std::array<std::array<double, 6>, 3> tied = {
      {{0, 0, 0, 0, 2, 0}, {0, 1, 0, 0, 0, 0}, {1, 0, 0, 0, 0, 0}}};
  for (int i = 0; i < 18; ++i) job.set(kInput, 0, i / 6, i % 6, tied.at(i / 6).at(i % 6));
  for (const int column : {1, 2, 4, 5}) job.set_leading(1, column);
  EXPECT_EQ(job.run(request.options).failure(), "");
  EXPECT_THAT(job.pivots(0), ElementsAre(4, 1, 0, 3, 2, 5));
  EXPECT_THAT(job.pivots(1).first(4), ElementsAre(1, 2, 4, 5));

  const PlanRequest in_place = request_of("5x7x6 pivoting=1 type=c64 in=col", "fold=0");
  EXPECT_EQ(Job(in_place.problem, {Family::kDense}, 1).run(in_place.options, true).failure(), "");
}

// In FP32 throughout, each of these has a few matrices over the row limit.
TEST(Registers, KeepTheRowLimitWhereAPivotIsSmallAgainstItsRow) {
  expect_right({"4000x4 config=registers:fold=1", "4000x4 op=qr positive=1 config=registers:fold=1"},
               {Family::kRowScaled, 6});
}

TEST(Registers, RetryGrownMatricesOfEveryKind) {
  expect_right({"40x9x7 type=c64 in=col out=row config=registers:fold=1", "40x5x9 op=qr config=registers",
                "40x9x3 op=qr mode=complete positive=1 type=c64 config=registers",
                "40x7x6 op=qr mode=r config=registers:rows=8,columns=8", "8x20 op=qr config=registers:fold=0",
                "40x4x3 op=qr mode=complete type=c64 config=registers:fold=1",
                "40x3x9 in=col out=row config=registers"},
               {Family::kGraded});
}

// Rounds of the retry deal the matrices to other lanes, and must not read what an earlier one has stored.
TEST(Registers, GiveARetriedMatrixTheSameBitsAloneAndInPlace) {
  const PlanRequest request = request_of("21x8 in=col", "fold=1");
  const InputSpec steep = {Family::kRowScaled, 16};
  Job all(request.problem, steep);
  Job in_place(request.problem, steep);
  Problem single = request.problem;
  single.batch = 1;
  EXPECT_EQ(all.run(request.options).failure(), "");
  in_place.run(request.options, true);
  for (int64_t matrix = 0; matrix < request.problem.batch; ++matrix) {
    Job alone(single);
    for (int i = 0; i < 64; ++i) alone.set(kInput, 0, i / 8, i % 8, all.get(kInput, matrix, i / 8, i % 8));
    alone.run(request.options);
    for (int i = 0; i < 64; ++i) {
      ASSERT_EQ(alone.get(kOutput, 0, i / 8, i % 8), all.get(kOutput, matrix, i / 8, i % 8)) << matrix;
      ASSERT_EQ(in_place.get(kOutput, matrix, i / 8, i % 8), all.get(kOutput, matrix, i / 8, i % 8))
          << matrix;
    }
  }
}

TEST(Registers, SolveLeastSquaresWithResiduals) {
  for (const PlanRequest& request :
       {request_of("9x40x8 op=lstsq"), request_of("3x11x3 op=lstsq k=5 in=col operand=col out=row", "fold=1"),
        request_of("3x9x4 op=lstsq k=2 type=c64"), request_of("3x11x3 op=lstsq k=2", "rows=12,columns=8"),
        request_of("3x12x8 op=lstsq k=2", "rows=12,columns=8")}) {
    SCOPED_TRACE(format_request(request));
    Job job(request.problem, {Family::kDense, 2});
    for (int64_t i = 0; i < request.problem.m; ++i)
      job.set(kOperand, 1, i, 0, job.get_complex(kOperand, 1, i, 0) * 1e-17);
    const std::vector<float> residuals = residuals_of(job, request.options);
    EXPECT_EQ(job.failure(), "");
    for (int64_t i = 0; i < std::ssize(residuals); ++i)
      EXPECT_NEAR(residuals[i] / squared_residual(job, i / job.problem().k, i % job.problem().k), 1, 1e-5);
  }
}

TEST(Registers, NameTheFirstZeroOnTheDiagonalAndNoneOfThePadding) {
  const PlanRequest request = request_of("3x11x5 op=lstsq k=2", "rows=12,columns=8");
  Job job(request.problem, {Family::kDense});
  for (int i = 0; i < 22; ++i) job.set(kInput, 1, i / 2, i % 2 == 0 ? 2 : 4, 0);
  job.run(request.options);
  EXPECT_THAT((std::array{job.status(0), job.status(1), job.status(2)}), ElementsAre(0, 3, 0));
  EXPECT_FALSE(std::isfinite(job.get(kOutput, 1, 2, 0)));
}

TEST(Registers, OtherPlansRefuseToLeaveResidualsUnwritten) {
  const PlanRequest request = parse_request("2x3x5 op=lstsq config=general:lanes=4,warps=1,panel_width=3");
  Job job(request.problem);
  EXPECT_FALSE(describe_plan(device().gpu(), request.problem, request.options).has_residuals);
  EXPECT_THAT([&] { residuals_of(job, request.options); }, test::is_refused("has no residuals"));
}

}  // namespace
}  // namespace qrjit::contract
