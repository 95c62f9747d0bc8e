// The general template: complex matrices, pivoting, and least squares of least norm.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "tests/contract/hard_inputs.h"
#include "tests/contract/job.h"

namespace qrjit::contract {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr runtime::Role kInput = &Problem::input;
constexpr runtime::Role kOutput = &Problem::output;
constexpr runtime::Role kOperand = &Problem::operand;

// Few configurations serve all the tests, because kernels depend on them and on the type, but hardly on the
// shape.
PlanRequest whole(const std::string& text) {
  PlanRequest request = parse_request(text + " config=general:held=0,lanes=4,warps=1");
  const Problem& problem = request.problem;
  const bool turns =
      problem.operation == Operation::kLeastSquares && !problem.pivoting && problem.m < problem.n;
  request.options.panel_width =
      static_cast<int>(turns || problem.side == Side::kRight ? problem.m : problem.n);
  return request;
}

PlanRequest in_strips(const std::string& text, int width) {
  return parse_request(text + " config=general:held=0,lanes=4,warps=1,panel_width=" + std::to_string(width));
}

// In registers. A strip of up to 8 columns has one slot.
PlanRequest held(const std::string& text, int width) {
  return parse_request(text + " config=general:held=1,lanes=4,warps=1,panel_width=" + std::to_string(width));
}

PlanRequest in_bands(const std::string& text, int bands) {
  return parse_request(text + " pivoting=1 config=general:bands=" + std::to_string(bands));
}

PlanRequest in_blocks(const std::string& text, int panels) {
  return parse_request(text +
                       " config=general:panel_width=16,team=2,ahead=0,panels=" + std::to_string(panels));
}

void expect_right(Job& job, const PlanRequest& request, bool in_place = false) {
  EXPECT_EQ(job.run(request.options, in_place).failure(), "") << format_request(request);
}

void expect_families(const std::vector<PlanRequest>& requests, const std::vector<Family>& families) {
  for (const PlanRequest& request : requests) {
    for (const Family family : families) {
      SCOPED_TRACE(to_string(family));
      Job job(request.problem, {family, 2}, 1);
      expect_right(job, request);
    }
  }
}

// A complex type gets a phase on each row and each column, which changes no norm and no rank.
void set_input(Job& job, int64_t matrix, const Matrix& a) {
  const bool is_complex = runtime::is_complex(job.problem().scalar);
  for (int64_t j = 0; j < a.n; ++j) {
    for (int64_t i = 0; i < a.m; ++i)
      job.set(kInput, matrix, i, j,
              a(i, j) * std::polar(1.0, is_complex ? static_cast<double>(i + 2 * j) : 0));
  }
}

Matrix by_rows(int64_t m, int64_t n, const std::vector<double>& values) {
  Matrix a(m, n);
  for (int64_t i = 0; i < m * n; ++i) a(i / n, i % n) = values[i];
  return a;
}

// Extreme scales, subnormals, zero columns, repeats, low rank and the rest, one in each matrix of a batch.
void expect_hard_inputs(const std::vector<PlanRequest>& requests) {
  for (PlanRequest request : requests) {
    request.problem.batch = hard_kinds();
    Job job(request.problem);
    const Problem real = {.m = request.problem.m,
                          .n = request.problem.n,
                          .scalar = runtime::real_scalar(request.problem.scalar)};
    for (int kind = 0; kind < hard_kinds(); ++kind) {
      const Matrix a = hard_input(real, kind, 1);
      set_input(job, kind, a);
      if (request.problem.operation != Operation::kLeastSquares) continue;
      // B is A's largest column upside down, which keeps the solution in range.
      const int64_t largest =
          (std::ranges::max_element(a.values, {}, [](double x) { return std::abs(x); }) - a.values.begin()) /
          a.m;
      for (int64_t i = 0; i < a.m; ++i) job.set(kOperand, kind, i, 0, a(a.m - 1 - i, largest));
    }
    const CheckReport report = job.run(request.options).check();
    EXPECT_EQ(report.failure, "") << format_request(request) << ": " << report.failed << " kinds fail, first "
                                  << hard_input(real, static_cast<int>(report.worst_matrix), 1).name;
  }
}

TEST(General, FactorsComplexMatricesOfEveryFamily) {
  expect_families({whole("2x9 type=c64"), whole("3x1 type=c64"), whole("2x1x6 type=c64"),
                   whole("2x21x5 type=c64 in=col,23,120 out=row,7,150 tau_stride=6"),
                   in_strips("2x7x18 type=c64", 5), in_strips("2x19x14 type=c128 out=row", 4)},
                  all_families());
}

TEST(General, PivotsEveryFamily) {
  expect_families(
      {whole("2x9 pivoting=1"), whole("2x1x6 pivoting=1"), whole("2x6x1 pivoting=1"),
       in_strips("2x7x18 pivoting=1 in=col out=row,19,140", 5), in_strips("2x19x14 pivoting=1 type=f64", 4),
       in_strips("2x12 pivoting=1 type=c64", 6), whole("2x11x7 pivoting=1 type=c128")},
      all_families());
}

TEST(General, HoldsForHardInputs) {
  expect_hard_inputs({whole("1x12x8 type=c64"), in_strips("1x8x12 type=c128", 6), whole("1x12x8 pivoting=1"),
                      in_strips("1x8x12 pivoting=1 type=f64", 6), in_strips("1x10 pivoting=1 type=c64", 5),
                      whole("1x12x8 pivoting=1 type=c128")});
}

TEST(General, SharesAColumnAmongAnyNumberOfLanes) {
  expect_families(
      {parse_request("2x9x40 type=c64 config=general:held=0,lanes=1,warps=4,panel_width=40"),
       parse_request("2x70x9 pivoting=1 config=general:held=0,lanes=32,warps=4,panel_width=5"),
       parse_request(
           "2x300x5 pivoting=1 type=c64 portable=1 config=general:held=0,lanes=128,warps=4,panel_width=3")},
      {Family::kMixed, Family::kGraded});
}

TEST(General, KeepsColumnsThatOutgrowSharedMemoryInTheWorkspace) {
  expect_families({parse_request("1x8000x3 op=qr pivoting=1 type=c128 config=general:held=0,panel_width=2")},
                  {Family::kDense});
}

TEST(General, HoldsStripsInRegisters) {
  expect_families({held("2x21x19 type=c64 in=col,23,440 out=row,20,430", 19), held("2x7x18 type=c64", 6),
                   held("2x21x19 pivoting=1", 19), held("2x7x18 pivoting=1", 6)},
                  all_families());
  expect_hard_inputs({held("1x12x8 type=c64", 8), held("1x8x12 type=c128", 6), held("1x12x8 pivoting=1", 8),
                      held("1x8x12 pivoting=1 type=c128", 6)});
  expect_families(
      {parse_request("2x150x20 type=c64 config=general:held=1,lanes=16,warps=2,panel_width=10"),
       parse_request("2x140x12 pivoting=1 portable=1 config=general:held=1,lanes=64,warps=4,panel_width=6"),
       held("2x14x13 op=orgqr k=11 type=c64", 7), held("2x14x13 op=ormqr type=c64", 7),
       held("2x13x14 op=ormqr side=right type=c64", 7)},
      {Family::kMixed, Family::kGraded});
}

TEST(General, SharesTheRowsOfATallPivotedMatrix) {
  expect_families({in_bands("2x130x11 in=col out=row", 4), in_bands("1x70x9 type=c128", 2)}, all_families());
  expect_hard_inputs({in_bands("1x64x5", 2)});
  // The first outgrows shared memory, and the second has bands that are shorter than R.
  expect_families({in_bands("1x19000x3", 1), in_bands("1x128x35", 4)}, {Family::kStepped});
}

TEST(General, AppliesComplexPanelsAsBlocks) {
  const std::vector<Family> families = {Family::kDense, Family::kNearCollinear, Family::kRankDeficient,
                                        Family::kUpperTriangular, Family::kStepped};
  expect_families({in_blocks("1x70x53 type=c64", 2), in_blocks("1x65x70 type=c128 out=row", 2)}, families);
  expect_families({parse_request("1x70 type=c64 config=general:panel_width=32,team=2,ahead=0,panels=1")},
                  families);
  expect_hard_inputs({in_blocks("1x64x6 type=c128", 1)});
  expect_families({in_blocks("1x70x50 op=orgqr k=37 type=c128", 2), in_blocks("1x70x9 op=orgqr type=c128", 1),
                   in_blocks("2x5x70 op=ormqr side=right k=37 type=c128", 2)},
                  {Family::kDense});
}

// Only the imaginary parts show that the rows fall, and so that FP16 would lose the last ones.
TEST(General, KeepsTheLightRowsOfAnImaginaryMatrix) {
  for (const std::string order : {"row", "col"}) {
    const PlanRequest request = in_blocks("1x70x53 type=c64 in=" + order, 2);
    Job job(request.problem, {Family::kGraded});
    for (int i = 0; i < 70 * 53; ++i)
      job.set(kInput, 0, i % 70, i / 70, std::complex(0.0, job.get(kInput, 0, i % 70, i / 70)));
    expect_right(job, request);
  }
}

TEST(General, FormsQAndRInEveryMode) {
  expect_families(
      {whole("2x9 op=qr type=c64"), in_strips("2x13x7 op=qr type=c64 positive=1 out=row r=col,8,60", 4),
       whole("2x11x4 op=qr type=c64 mode=complete positive=1"), whole("2x4x11 op=qr type=c64 positive=1"),
       whole("2x11x4 op=qr type=c64 mode=r"), in_strips("2x13x7 op=qr pivoting=1 positive=1", 4),
       whole("2x11x4 op=qr pivoting=1 mode=complete"), in_strips("2x4x11 op=qr pivoting=1 mode=r", 6),
       whole("2x9 op=qr pivoting=1 type=c128"), in_bands("1x130x11 op=qr positive=1", 4)},
      {Family::kMixed, Family::kRankDeficient, Family::kDiagonal, Family::kStepped});
}

TEST(General, AppliesAndFormsComplexReflectors) {
  std::vector<PlanRequest> requests = {whole("2x9 op=orgqr type=c64"),
                                       in_strips("2x19x14 op=orgqr k=11 type=c128 out=row", 4)};
  for (const std::string form : {"", " transpose=1", " side=right", " side=right transpose=1"}) {
    requests.push_back(whole("2x9x7 op=ormqr k=5 type=c64" + form));
    requests.push_back(in_strips("2x12 op=ormqr type=c128 in=col operand=col out=row" + form, 6));
  }
  expect_families(requests, {Family::kMixed, Family::kDiagonal});
}

TEST(General, WorksInPlaceWithTheSameBits) {
  for (const std::string order : {"row", "col"}) {
    const std::string layouts = " in=" + order + " out=" + order;
    for (const PlanRequest& request :
         {in_strips("2x13x10 type=c64" + layouts, 3), whole("2x10x13 pivoting=1" + layouts),
          in_strips("2x13x10 pivoting=1" + layouts, 3), in_strips("2x10x13 pivoting=1 type=c64" + layouts, 4),
          in_strips("2x13x10 op=orgqr type=c64" + layouts, 3), held("2x13x10 type=c64" + layouts, 5),
          held("2x10x13 pivoting=1" + layouts, 7), held("2x13x10 op=orgqr type=c64" + layouts, 5),
          in_bands("2x64x5" + layouts, 2), in_blocks("2x64x6 type=c128" + layouts, 1),
          in_strips("2x13x10 op=ormqr type=c64 operand=" + order + layouts, 3)}) {
      Job job(request.problem, {Family::kDense});
      expect_right(job, request, true);
      EXPECT_TRUE(job.same_results(Job(request.problem, {Family::kDense}).run(request.options)))
          << format_request(request);
    }
  }
}

TEST(General, ANanStaysInItsMatrix) {
  for (const PlanRequest& request :
       {in_strips("2x9 type=c64", 5), in_strips("2x9 pivoting=1", 5), held("2x9 type=c64", 5),
        held("2x9 pivoting=1", 5), in_bands("2x64x9", 2), in_blocks("2x64x9 type=c128", 1)}) {
    Job clean(request.problem);
    Job job(request.problem);
    job.set(kInput, 0, 4, 6, std::nan(""));
    clean.run(request.options);
    job.run(request.options);
    bool shows = false;
    for (int i = 0; i < 81; ++i) {
      shows |= std::isnan(job.get(kOutput, 0, i % 9, i / 9));
      EXPECT_EQ(job.get_complex(kOutput, 1, i % 9, i / 9), clean.get_complex(kOutput, 1, i % 9, i / 9));
    }
    EXPECT_TRUE(shows);
    EXPECT_TRUE(!request.problem.pivoting || std::ranges::is_permutation(job.pivots(0), clean.pivots(0)));
  }
}

TEST(Pivoting, BreaksTiesAsLapackDoesAndPutsZeroColumnsLast) {
  for (const PlanRequest& request :
       {whole("3x4 pivoting=1"), in_strips("3x4 pivoting=1", 1), held("3x4 pivoting=1", 4)}) {
    Job job(request.problem);
    set_input(job, 0, Matrix(4, 4));
    // The first step swaps columns 0 and 2, so column 1 is the first of the tied ones.
    set_input(job, 1, by_rows(4, 4, {0, 0, 2, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1}));
    set_input(job, 2, by_rows(4, 4, {0, 1, 0, 5, 0, 2, 0, 6, 0, 3, 0, 7, 0, 4, 0, 8}));
    expect_right(job, request);
    EXPECT_THAT(job.pivots(0), ElementsAre(0, 1, 2, 3));
    EXPECT_THAT(job.pivots(1), ElementsAre(2, 1, 0, 3));
    EXPECT_THAT(job.pivots(2), ElementsAre(3, 1, 2, 0));
  }
}

TEST(Pivoting, PutsLeadingColumnsFirst) {
  for (const PlanRequest& request :
       {whole("2x9x7 pivoting=1"), in_strips("2x2x7 pivoting=1", 2), in_strips("2x9x7 op=qr pivoting=1", 4),
        held("2x2x12 pivoting=1", 6), in_bands("2x64x7", 2)}) {
    Job job(request.problem, {Family::kDense, 6});
    for (const int column : {2, 5, 6}) job.set_leading(1, column);
    expect_right(job, request);
    EXPECT_EQ(job.pivots(0)[0], 0);
    EXPECT_THAT(job.pivots(1).first(3), ElementsAre(2, 5, 6));
  }
}

// Every remainder has the same norm at every step, and norms that are updated by subtraction lose their
// digits.
TEST(Pivoting, KeepsTheDiagonalFallingOnKahansMatrix) {
  constexpr int kOrder = 36;
  const auto kahan = [](double cosine, double shrink) {
    Matrix a(kOrder, kOrder);
    for (int j = 0; j < kOrder; ++j) {
      for (int i = 0; i <= j; ++i)
        a(i, j) = std::pow(1 - cosine * cosine, i / 2.0) * (i == j ? 1 : -cosine) * std::pow(shrink, j);
    }
    return a;
  };
  std::vector<int32_t> unmoved(kOrder);
  std::iota(unmoved.begin(), unmoved.end(), 0);
  for (const PlanRequest& request :
       {whole("3x36 pivoting=1"), in_strips("3x36 pivoting=1 type=c64", 18), held("3x36 pivoting=1", 18)}) {
    Job job(request.problem);
    set_input(job, 0, kahan(0.3, 1));
    set_input(job, 1, kahan(0.8, 1));
    set_input(job, 2, kahan(0.3, 0.999));
    expect_right(job, request);
    EXPECT_THAT(job.pivots(2), ElementsAreArray(unmoved));
    for (int i = 0; i < 3 * (kOrder - 1); ++i) {
      const auto diagonal = [&](int j) { return std::abs(job.get(kOutput, i % 3, j, j)); };
      EXPECT_LE(diagonal(i / 3 + 1), diagonal(i / 3));
    }
  }
}

TEST(LeastNorm, SolvesWideAndComplexSystems) {
  expect_families(
      {whole("2x4x11 op=lstsq"), whole("2x1x5 op=lstsq k=3"),
       in_strips("2x9x10 op=lstsq k=2 in=col operand=col out=row", 5), whole("2x4x11 op=lstsq k=2 type=c64"),
       in_strips("2x13x7 op=lstsq k=2 type=c64", 4), whole("2x6 op=lstsq type=c64")},
      {Family::kDense, Family::kRowScaled, Family::kNearCollinear, Family::kBanded});
}

// R is three tiles, the last one partly filled, and the rank ends inside the second.
TEST(LeastNorm, SolvesWithATriangleOfSeveralTiles) {
  expect_families(
      {parse_request("1x75x70 op=lstsq k=3 type=c128"), parse_request("1x70x75 op=lstsq k=3 type=c64")},
      {Family::kDense});
  expect_families({parse_request("1x75x70 op=lstsq k=2 pivoting=1 type=c64")}, {Family::kRankDeficient});
}

// Several blocks scale each system, and several warps find a rank.
TEST(LeastNorm, SharesOutThePassesOverALargeSystem) {
  expect_families({parse_request("1x3x22000 op=lstsq k=2"),
                   parse_request("1x22000x3 op=lstsq pivoting=1 config=general:bands=1"),
                   parse_request("1x70x66 op=lstsq pivoting=1")},
                  {Family::kDense});
}

TEST(LeastNorm, TheStatusNamesAZeroRowOfAWideSystem) {
  const PlanRequest request = whole("2x4x11 op=lstsq");
  Job job(request.problem, {Family::kDense});
  for (int j = 0; j < 11; ++j) job.set(kInput, 1, 2, j, 0);
  EXPECT_THAT(job.run(request.options).failure(), HasSubstr("the status is 3"));
  EXPECT_EQ(job.status(0), 0);
}

TEST(LeastNorm, PivotingSolvesEveryFamily) {
  expect_families(
      {whole("2x11x6 op=lstsq k=2 pivoting=1"), in_strips("2x6x11 op=lstsq pivoting=1 in=col out=row", 6),
       whole("2x8 op=lstsq k=2 pivoting=1 type=c128")},
      all_families());
}

TEST(LeastNorm, PivotingHoldsForHardInputs) {
  expect_hard_inputs({whole("1x12x8 op=lstsq pivoting=1"), in_strips("1x8x12 op=lstsq pivoting=1", 6),
                      whole("1x10 op=lstsq pivoting=1 type=c128")});
}

TEST(LeastNorm, PivotingFindsTheRankAtAnyScale) {
  for (const PlanRequest& request :
       {whole("5x12x8 op=lstsq pivoting=1"), in_strips("5x8x12 op=lstsq pivoting=1 type=c128", 6)}) {
    const Problem& problem = request.problem;
    const double huge = problem.scalar == Scalar::kF32 ? 1e35 : 1e300;
    const double scales[] = {0, huge, 1 / huge, 1, 1};
    Job job(problem);
    for (int rank = 0; rank < 5; ++rank) {
      Matrix a(problem.m, problem.n);
      for (int p = 1; p <= rank; ++p) {
        for (int j = 0; j < a.n; ++j) {
          for (int i = 0; i < a.m; ++i)
            a(i, j) += scales[rank] * std::cos(0.5 * p * i) * std::cos(0.7 * p * j);
        }
      }
      set_input(job, rank, a);
      for (int i = 0; i < a.m && rank > 0; ++i)
        job.set(kOperand, rank, i, 0, job.get_complex(kOperand, rank, i, 0) * scales[rank]);
    }
    expect_right(job, request);
    for (int rank = 0; rank < 5; ++rank) EXPECT_EQ(job.status(rank), rank);
  }
}

TEST(LeastNorm, RcondSetsTheRank) {
  const PlanRequest request = whole("1x7x5 op=lstsq pivoting=1");
  for (const auto& [rcond, rank] : {std::pair(0.0, 5), {3e-4, 4}, {0.03, 2}, {0.5, 1}}) {
    Job job(request.problem, {Family::kDiagonal, 4});
    job.set_rcond(rcond);
    expect_right(job, request);
    EXPECT_EQ(job.status(0), rank);
  }
}

TEST(General, TakesEmptyMatrices) {
  for (const std::string text :
       {"2x0x3 pivoting=1", "2x0x3 op=qr pivoting=1", "2x3x0 op=qr mode=complete type=c64", "2x0x3 op=lstsq",
        "2x0x3 op=lstsq pivoting=1", "2x3x0 op=lstsq pivoting=1", "2x4x3 op=lstsq k=0 pivoting=1",
        "2x4x3 op=ormqr k=0 type=c64"})
    expect_families({parse_request(text + " config=general")}, {Family::kDense});
}

TEST(General, TheCheckerSeesOneWrongEntryOfQOrR) {
  for (const PlanRequest& request : {whole("2x9 op=qr type=c64"), whole("2x11x4 op=qr type=c64 mode=r"),
                                     whole("2x9 op=qr pivoting=1 type=c128")}) {
    for (const runtime::Role role : {kOutput, &Problem::r}) {
      if (request.problem.mode == QrMode::kR && role == kOutput) continue;
      Job job(request.problem, {Family::kDense});
      expect_right(job, request);
      job.set(role, 1, 0, 1, job.get_complex(role, 1, 0, 1) + std::complex(0.0, 1e-3));
      EXPECT_THAT(job.failure(), HasSubstr("the error of column"));
    }
  }
}

}  // namespace
}  // namespace qrjit::contract
