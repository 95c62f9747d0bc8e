// qr, orgqr, ormqr and least squares on every template, against FP64.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <regex>

#include "runtime/planning/planner.h"
#include "tests/contract/job.h"
#include "tests/runtime/support.h"

namespace qrjit::contract {
namespace {

using test::is_refused;
using testing::HasSubstr;

constexpr runtime::Role kInput = &Problem::input;
constexpr runtime::Role kOutput = &Problem::output;
constexpr runtime::Role kOperand = &Problem::operand;
constexpr InputSpec kDense = {Family::kDense};

Problem problem_of(const std::string& text) { return parse_request(text).problem; }
PlanOptions options_of(const std::string& text) { return parse_request(text).options; }

template <class Body>
void for_entries(const Job& job, runtime::Role role, const Body& body) {
  const runtime::Dimensions size = runtime::dimensions(job.problem(), role).value_or(runtime::Dimensions{});
  for (int64_t i = 0; i < job.problem().batch * size.rows * size.columns; ++i) {
    body(i / size.rows / size.columns, i % size.rows, i / size.rows % size.columns);
  }
}

TEST(Qr, TinyMatricesTakeOneKernelInEveryMode) {
  const std::vector<std::string> requests = {"9x8 op=qr",
                                             "3x32 op=qr",
                                             "5x1 op=qr positive=1",
                                             "3x21x5 op=qr out=row r=row,7,40",
                                             "3x21x5 op=qr mode=complete positive=1",
                                             "3x5x19 op=qr positive=1 type=f64",
                                             "3x70x9 op=qr mode=r positive=1 config=registers",
                                             "3x96x16 op=qr positive=1 config=registers"};
  expect_right(requests);
  for (const std::string& text : requests) {
    const PlanRequest request = parse_request(text);
    EXPECT_EQ(describe_plan(device().gpu(), request.problem, request.options).launches, 1) << text;
  }
}

TEST(Qr, OfSeveralStripsInEveryMode) {
  expect_right({"2x70 op=qr", "2x101x35 op=qr positive=1 out=row,37,3800", "2x101x35 op=qr mode=r r=row",
                "2x35x66 op=qr positive=1 r=col,36,2400", "2x35x66 op=qr mode=r",
                "2x50x9 op=qr mode=complete positive=1", "1x70x40 op=qr mode=complete type=f64",
                "1x70 op=qr range=full portable=1"});
}

TEST(Qr, OfOneStripOrWithTeams) {
  expect_right({"2x130x9 op=qr", "2x130x9 op=qr mode=r positive=1",
                "1x300x40 op=qr config=strip:team=2,warps=4",
                "1x300x40 op=qr config=strip:team=2,warps=4 portable=1 range=full"});
}

TEST(Qr, PeelsColumnsInEveryModeAndKindOfTeam) {
  const std::vector<std::string> requests = {
      "2x65 op=qr config=strip:panel_width=32,peel=1,warps=2",
      "2x34x75 op=qr positive=1 out=row r=row config=strip:peel=2",
      "2x52x20 op=qr mode=complete positive=1 type=f64 config=strip:peel=4",
      "2x70x33 op=qr mode=r positive=1 config=strip:peel=1",
      "1x270x67 op=qr positive=1 config=strip:gram=1,panel_width=32,peel=3,team=2,warps=4",
      "1x270x36 op=qr portable=1 range=full config=strip:panel_width=16,peel=4,team=2,warps=4"};
  expect_right(requests);
  expect_right({requests[0]}, {Family::kGraded});
  for (const std::string& text : requests) {
    const PlanRequest request = parse_request(text);
    EXPECT_THAT(describe_plan(device().gpu(), request.problem, request.options).kernels,
                testing::Contains(testing::HasSubstr("_peel")));
  }
}

TEST(Qr, IsComposedWithHInQOrROrTheWorkspace) {
  expect_right({"1x1030x9 op=qr positive=1 config=blocked", "1x1030x9 op=qr mode=r config=blocked",
                "1x130x9 op=qr mode=complete positive=1 config=blocked",
                "2x50x9 op=qr mode=complete config=registers"});
}

TEST(Qr, ZeroCountsAsPositive) {
  for (const char* text : {"1x6 op=qr positive=1", "1x40 op=qr positive=1"}) {
    Job job(problem_of(text));
    const auto sign = [](int64_t j) { return j % 3 == 0 ? -1 : 1; };
    for_entries(job, kInput, [&](int64_t, int64_t i, int64_t j) {
      job.set(kInput, 0, i, j, i == j && j % 3 != 2 ? 2.0 * sign(j) : 0);
    });
    EXPECT_EQ(job.run().failure(), "");
    for (int64_t j = 0; j < job.problem().n; ++j) EXPECT_EQ(job.get(kOutput, 0, j, j), sign(j)) << text;
  }
}

TEST(Qr, HoldsForEveryFamilyAndExtremeScales) {
  for (const char* text : {"2x12 op=qr", "1x70 op=qr"}) {
    for (const Family family : all_families()) expect_right({text}, {family, 2});
    for (const double scale : {1e-35, 1e35}) {
      Job job(problem_of(text), kDense);
      for_entries(job, kInput, [&](int64_t b, int64_t i, int64_t j) {
        job.set(kInput, b, i, j, job.get(kInput, b, i, j) * scale);
      });
      EXPECT_EQ(job.run().failure(), "") << text << " times " << scale;
    }
  }
}

TEST(Reflectors, FormQAndMultiplyOnEitherSide) {
  expect_right({"5x9x7 op=orgqr k=3", "2x80x70 op=orgqr k=20 in=col config=registers",
                "2x90x50 op=orgqr k=37 tau_stride=40 config=strip", "1x70 op=orgqr range=column in=col",
                "1x70x40 op=orgqr type=f64", "3x9x70 op=ormqr k=5 config=registers",
                "3x5x12 op=ormqr side=right transpose=1 type=f64 operand=col,6,80",
                "2x70x20 op=ormqr k=40 in=col,72,0 tau_stride=0", "1x70x37 op=ormqr transpose=1 out=row",
                "1x20x70 op=ormqr k=40 side=right", "1x20x70 op=ormqr k=33 side=right transpose=1 type=f64"});
}

TEST(Reflectors, WorkInPlace) {
  for (const char* text : {"5x9x7 op=orgqr k=3 in=col,9,63", "1x9x7 op=orgqr k=1 in=col,12 out=col,12",
                           "2x80x70 op=orgqr k=20 in=col,80,5600 config=registers", "1x90x70 op=orgqr in=col",
                           "3x9x70 op=ormqr k=5 operand=col", "1x70x37 op=ormqr side=right out=row",
                           "1x2100x3 op=ormqr k=9 operand=col config=narrow"}) {
    EXPECT_EQ(Job(problem_of(text), kDense, 1).run(options_of(text), true).failure(), "") << text;
  }
}

// As in torch.linalg.householder_product, Q need not be orthogonal, and what is not below the diagonal is
// ignored. Each v here is far outside FP16's range in one direction, and its tau in the other.
TEST(Reflectors, MayBeAnyNumbers) {
  for (const char* text : {"2x12x9 op=orgqr", "1x70x40 op=orgqr", "1x70x9 op=ormqr k=40 transpose=1",
                           "1x2100x9 op=ormqr k=6 config=narrow"}) {
    Job job(problem_of(text), kDense);
    const auto scale = [](int64_t j) { return j % 3 == 0 ? 1e6 : j % 3 == 1 ? 1e-9 : 1; };
    for_entries(job, kInput, [&](int64_t b, int64_t i, int64_t j) {
      job.set(kInput, b, i, j, i > j ? job.get(kInput, b, i, j) * scale(j) : std::nan(""));
      job.set_tau(b, j, (j % 2 == 0 ? 0.7 : -0.1) / std::max(1.0, scale(j) * scale(j)) + (j == 4 ? 9 : 0));
    });
    EXPECT_EQ(job.run(options_of(text)).failure(), "") << text;
  }
}

// Each reflector then magnifies, and Q's entries end far outside FP16's range.
TEST(Reflectors, MayBePlainRandomNumbers) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): the cases must repeat.
  std::uniform_real_distribution<double> draw(-2, 2);
  for (const char* text : {"2x12x9 op=orgqr", "1x70x40 op=orgqr k=18 config=strip:panel_width=16"}) {
    Job job(problem_of(text), kDense);
    for_entries(job, kInput, [&](int64_t b, int64_t i, int64_t j) {
      job.set(kInput, b, i, j, draw(random));
      job.set_tau(b, j, draw(random));
    });
    EXPECT_EQ(job.run(options_of(text)).failure(), "") << text;
  }
}

TEST(Narrow, MultipliesEitherWayInBothTypes) {
  expect_right({"2x4100x3 op=ormqr k=6 transpose=1 config=narrow:team=2",
                "1x2050x1 op=ormqr k=30 in=col config=narrow",
                "1x2070x17 op=ormqr k=14 out=row portable=1 config=narrow",
                "1x9x2051 op=ormqr k=17 side=right transpose=1 type=f64 config=narrow",
                "1x20500x2 op=ormqr k=1 type=f64 config=narrow:team=10"});
}

TEST(Narrow, TakesColumnsOfExtremeScales) {
  const char* text = "1x2100x4 op=ormqr k=5 transpose=1 config=narrow";
  Job job(problem_of(text), kDense);
  for (int64_t i = 0; i < 2100; ++i) {
    job.set(kOperand, 0, i, 1, 1e36 * std::sin(i));
    job.set(kOperand, 0, i, 2, 1e-36 * std::cos(i));
    job.set(kOperand, 0, i, 3, 0);
  }
  EXPECT_EQ(job.run(options_of(text)).failure(), "");
}

TEST(LeastSquares, SolvesTallAndSquareSystems) {
  expect_right({"9x8x3 op=lstsq", "2x1 op=lstsq", "2x40x32 op=lstsq k=5 out=row operand=col,44,0",
                "2x90x70 op=lstsq k=3", "1x140 op=lstsq k=2 type=f64", "1x50x33 op=lstsq k=300 range=column"},
               kDense);
}

// Rows of weight 1 fix half of the unknowns, and rows of weight 1e-9 the rest. Normwise accuracy would lose
// those.
TEST(LeastSquares, KeepsLightRowsByDefault) {
  Job job(problem_of("1x140x70 op=lstsq"), kDense);
  for (int64_t i = 0; i < 140; ++i) {
    double sum = 0;
    for (int64_t j = 0; j < 70; ++j) {
      job.set(kInput, 0, i, j,
              std::round(job.get(kInput, 0, i, j) * 16 + (i == j ? 100 : 0)) * (i < 35 ? 1 : 0x1p-30));
      sum += job.get(kInput, 0, i, j) * static_cast<double>(1 + j % 3);
    }
    job.set(kOperand, 0, i, 0, sum);
  }
  const auto error = [&](Range range) {
    job.run({.range = range});
    double squares = 0;
    for (int64_t j = 0; j < 70; ++j)
      squares += std::pow(job.get(kOutput, 0, j, 0) - static_cast<double>(1 + j % 3), 2);
    return std::sqrt(squares);
  };
  EXPECT_LT(error(Range::kDefault), 1e-4);
  EXPECT_GT(error(Range::kColumn), 1e-3) << "this problem no longer tells the ranges apart";
}

TEST(LeastSquares, TheStatusNamesTheFirstZeroOfEachMatrix) {
  for (const char* text : {"3x50x40 op=lstsq k=2", "3x50x40 op=lstsq k=0"}) {
    Job healthy(problem_of(text), kDense);
    Job job(problem_of(text), kDense);
    for (int64_t i = 0; i < 50; ++i) {
      for (const int64_t j : {35, 38}) job.set(kInput, 1, i, j, 0);
    }
    healthy.run();
    EXPECT_THAT(job.run().failure(), HasSubstr("the status is 36"));
    EXPECT_THAT((std::array{job.status(0), job.status(1), job.status(2)}), testing::ElementsAre(0, 36, 0));
    for_entries(job, kOutput, [&](int64_t b, int64_t i, int64_t j) {
      EXPECT_TRUE(b == 1 || job.get(kOutput, b, i, j) == healthy.get(kOutput, b, i, j));
    });
  }
}

// Powers of two change no digit, so X must keep its bits. The entries have few digits, to survive as
// subnormals.
TEST(LeastSquares, HoldsNearOverflowAndUnderflow) {
  for (const char* text : {"9x8x3 op=lstsq", "2x90x70 op=lstsq k=3", "2x68x2 op=lstsq k=2 type=f64 in=col"}) {
    const auto solved = [&](int a_exponent, int b_exponent, int odd_columns_exponent) {
      Job job(problem_of(text), kDense);
      for (const runtime::Role role : {kInput, kOperand}) {
        for_entries(job, role, [&](int64_t b, int64_t i, int64_t j) {
          const double entry = std::clamp(std::round(job.get(role, b, i, j) * 16) / 16, -1.9375, 1.9375);
          const int exponent =
              role == kOperand ? b_exponent : a_exponent + (j % 2 == 1 ? odd_columns_exponent : 0);
          job.set(role, b, i, j, std::ldexp(entry, exponent));
        });
      }
      job.run();
      std::vector<double> x;
      for_entries(job, kOutput, [&](int64_t b, int64_t i, int64_t j) {
        EXPECT_EQ(job.status(b), 0);
        x.push_back(std::ldexp(job.get(kOutput, b, i, j),
                               a_exponent - b_exponent + (i % 2 == 1 ? odd_columns_exponent : 0)));
      });
      return x;
    };
    const bool single = problem_of(text).scalar == Scalar::kF32;
    const int top = single ? 127 : 1023;
    const int bottom = single ? -145 : -1070;
    const auto expected = testing::Pointwise(testing::DoubleNear(single ? 1e-6 : 1e-14), solved(0, 0, 0));
    for (const auto& [a, b, odd] : {std::tuple(top, top, 0),
                                    {bottom, bottom, 0},
                                    {top, 40, -100},
                                    {20, top, 0},
                                    {bottom, -100 + (single ? 0 : -800), 90}}) {
      EXPECT_THAT(solved(a, b, odd), expected) << text << " " << a << " " << b << " " << odd;
    }
  }
}

TEST(LeastSquares, MayWriteXOverBAndHaveNoStatus) {
  for (const char* text : {"9x8x3 op=lstsq operand=col out=col,8,8", "2x90x70 op=lstsq k=3 out=row,3,270"}) {
    Job apart(problem_of(text), kDense);
    ASSERT_EQ(apart.run().failure(), "");
    Job job(problem_of(text), kDense);
    const Plan plan(device(), job.problem());
    const Stream stream(device());
    const Workspace workspace(plan.workspace_bytes(), stream);
    const Arguments given = job.upload(stream);
    const runtime::Spans spans = runtime::spans(job.problem());
    const Buffer b(device(), spans.operand_bytes);
    device().copy(b.data(), given.operand, b.size(), stream.handle());
    plan.execute({.input = given.input,
                  .output = b.data(),
                  .workspace = workspace.data(),
                  .workspace_bytes = plan.workspace_bytes(),
                  .operand = b.data()},
                 stream.handle());
    std::vector<float> x(spans.output_bytes / sizeof(float));
    device().copy(x.data(), b.data(), spans.output_bytes, stream.handle());
    device().synchronize(stream.handle());
    for_entries(apart, kOutput, [&](int64_t matrix, int64_t i, int64_t j) {
      EXPECT_EQ(x[matrix * job.problem().output.batch_stride + i * job.problem().k + j],
                apart.get(kOutput, matrix, i, j));
    });
  }
}

// The matrices are passed in reverse order, which a kernel that went by strides would not notice.
TEST(Arguments, MayBeArraysOfPointersOnTheDevice) {
  const Stream stream(device());
  for (const char* text :
       {"3x9x7 in=col", "2x40x33 op=qr positive=1", "3x8x3 op=lstsq k=2", "2x9x7 op=ormqr k=3"}) {
    Job job(problem_of(text), kDense);
    const bool in_place = job.problem().operation == Operation::kGeqrf;
    Arguments call = job.upload(stream, in_place);
    Problem problem = job.problem();
    std::vector<Buffer> arrays;
    const auto tabulate = [&](auto& pointer, int64_t& stride) {
      if (stride == kPacked) return;
      std::vector<const float*> pointers;
      for (int64_t i = problem.batch - 1; i >= 0; --i)
        pointers.push_back(static_cast<const float*>(pointer) + i * stride);
      const Buffer& array = arrays.emplace_back(device(), pointers.size() * sizeof(void*));
      device().copy(array.data(), pointers.data(), array.size(), stream.handle());
      device().synchronize(stream.handle());
      pointer = array.data();
      stride = kPointerArray;
    };
    tabulate(call.input, problem.input.batch_stride);
    tabulate(call.output, problem.output.batch_stride);
    tabulate(call.tau, problem.tau_stride);
    tabulate(call.operand, problem.operand.batch_stride);
    tabulate(call.r, problem.r.batch_stride);
    if (in_place) call.input = call.output;

    EXPECT_EQ(runtime::resolve(parse_request(format_request({problem})).problem), problem);
    EXPECT_THAT([&] { ListPlan(device(), {problem}); }, is_refused("a Plan of its own"));
    const Plan plan(device(), problem);
    const Workspace workspace(plan.workspace_bytes(), stream);
    call.workspace = workspace.data();
    call.workspace_bytes = plan.workspace_bytes();
    plan.execute(call, stream.handle());
    job.download(stream);
    EXPECT_EQ(job.failure(), "") << text;
  }
}

// The bits follow from the kernels, but for when a strip is fetched and how right-hand sides are grouped.
TEST(Pinned, AConfigurationRunsTheSameKernelsAtEveryBatchSize) {
  const GpuInfo gpu = find_gpu("H100");
  const auto kernels = [&](const Problem& problem, const std::string& config) {
    std::vector<std::string> found;
    for (const codegen::KernelSource& kernel :
         runtime::make_blueprint(gpu, {problem, {.config = config}}, nullptr).schedule.kernels) {
      if (kernel.name == "clear" || kernel.name.starts_with("triangular_solve")) continue;
      found.push_back(std::regex_replace(kernel.name, std::regex("_early"), "") + " " +
                      std::to_string(kernel.threads));
    }
    return found;
  };
  for (const char* text : {"1x64 op=qr", "1x700x300 op=qr positive=1", "1x60x20 op=qr mode=complete",
                           "1x40x8 op=lstsq", "1x2000x100 op=lstsq k=40 type=f64", "1x600000x8 op=qr"}) {
    for (const int64_t planned_for : {1, 30, 600}) {
      Problem problem = problem_of(text);
      problem.batch = planned_for;
      const PlanInfo pinned = describe_plan(gpu, problem);
      EXPECT_EQ(describe_plan(gpu, problem, {.config = pinned.config}).kernels, pinned.kernels);
      const std::vector<std::string> expected = kernels(problem, pinned.config);
      for (const int64_t batch : {1, 7, 600, 5000}) {
        problem.batch = batch;
        EXPECT_EQ(kernels(problem, pinned.config), expected)
            << format_request({problem}) << " " << pinned.config;
      }
    }
  }
}

TEST(Pinned, AMatrixHasTheSameBitsInAnyBatch) {
  for (const char* text : {"1x64 op=qr", "1x64x20 op=lstsq k=3"}) {
    Problem problem = problem_of(text);
    const PlanOptions pinned = {.config = describe_plan(device().gpu(), problem).config};
    Job one(problem, kDense);
    problem.batch = 300;
    Job many(problem, kDense);
    one.run(pinned);
    many.run(pinned);
    int differing = 0;
    for (const runtime::Role role : {kOutput, &Problem::r}) {
      for_entries(one, role, [&](int64_t, int64_t i, int64_t j) {
        differing += one.get(role, 0, i, j) != many.get(role, 0, i, j) ? 1 : 0;
      });
    }
    EXPECT_EQ(differing, 0) << text;
  }
}

TEST(Empty, NoReflectorsMeanTheIdentity) {
  expect_right({"2x5x0 op=qr mode=complete", "2x5x3 op=orgqr k=0", "2x5x3 op=ormqr k=0 side=right",
                "2x5x0 op=lstsq k=2", "2x0x0 op=lstsq"});
  for (const char* text : {"0x5 op=qr", "2x0x5 op=qr mode=complete", "2x5x0 op=qr", "2x5x0 op=orgqr",
                           "2x5x0 op=ormqr", "0x5 op=lstsq"}) {
    const Plan plan(device(), problem_of(text));
    EXPECT_EQ(plan.info().launches, 0) << text;
    plan.execute({});
  }
}

TEST(Checker, SeesOneWrongEntryOfAnyResult) {
  for (const char* text : {"9x8 op=qr", "3x70x9 op=qr mode=r positive=1", "5x9x7 op=orgqr k=3",
                           "3x9x70 op=ormqr k=5", "9x8x3 op=lstsq", "2x5x0 op=qr mode=complete"}) {
    for (const runtime::Role role : {kOutput, &Problem::r}) {
      Job job(problem_of(text), kDense);
      if (runtime::dimensions(job.problem(), role).value_or(runtime::Dimensions{}).empty()) continue;
      ASSERT_EQ(job.run().failure(), "") << text;
      for (const double change : {1e-3, std::nan("")}) {
        job.set(role, 1, 0, 0, job.get(role, 1, 0, 0) + change);
        EXPECT_NE(job.failure(), "") << text;
      }
    }
  }
}

TEST(Requests, BadOnesAreRefusedByCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1x3x5 op=orgqr", "more columns (5) than Q has rows (3)"},
      {"1x5x3 op=orgqr k=4", "more reflectors (4) than it makes columns (3)"},
      {"1x5x3 op=ormqr k=4 side=right", "more reflectors (4) than Q has rows (3)"},
      {"1x5 k=2", "only orgqr, ormqr and least squares have a k"},
      {"1x5 positive=1", "only qr has"},
      {"1x5 op=qr transpose=1", "only ormqr has"},
      {"1x5 op=qr r=col,4", "R factor's leading dimension"},
      {"2x5 op=qr r=col,5,20", "R factor's matrices overlap"},
      {"1x5x3 op=lstsq k=4 operand=row,3", "operand's leading dimension"},
      {"1x5 op=qr mode=full", "use reduced, complete or r"},
      {"1x1000000000x1 op=qr mode=complete", "size overflow"}};
  for (const auto& bad : cases) EXPECT_THAT([&] { parse_request(bad.first); }, is_refused(bad.second));
}

TEST(Requests, ReadBackAsTheyAreWritten) {
  for (const char* text : {"2x9x5 op=qr mode=complete positive=1 out=row r=col,12,70 list=1 range=full",
                           "1x9x5 op=lstsq k=3 operand=col range=column",
                           "2x9x5 op=ormqr k=4 side=right transpose=1 type=f64 in=col tau_stride=0"}) {
    EXPECT_EQ(format_request(parse_request(text)), text);
  }
}

TEST(Arguments, OnlyWhatIsReadMayOverlap) {
  const Stream stream(device());
  const auto expect_refusal = [&](const char* text, const auto& spoil, const char* cause) {
    Job job(problem_of(text));
    const Plan plan(device(), job.problem());
    const Workspace workspace(plan.workspace_bytes(), stream);
    Arguments arguments = job.upload(stream);
    arguments.workspace = workspace.data();
    arguments.workspace_bytes = plan.workspace_bytes();
    spoil(arguments);
    if (cause == nullptr) return plan.execute(arguments, stream.handle());
    EXPECT_THAT([&] { plan.execute(arguments, stream.handle()); }, is_refused(cause));
  };
  expect_refusal(
      "9x8 op=qr", [](Arguments& call) { call.r = call.output; }, "the output and the R factor overlap");
  expect_refusal(
      "9x8 op=qr", [](Arguments& call) { call.input = call.output; }, "the input and the output overlap");
  expect_refusal(
      "9x8 op=qr", [](Arguments& call) { call.r = nullptr; }, "R factor pointer is null");
  expect_refusal(
      "3x9x70 op=ormqr k=5", [](Arguments& call) { call.operand = call.output; }, "same pointer and layout");
  expect_refusal(
      "9x8x3 op=lstsq", [](Arguments& call) { call.output = const_cast<void*>(call.operand); },
      "same pointer and layout");
  expect_refusal(
      "9x8x3 op=lstsq", [](Arguments& call) { call.operand = call.input; }, nullptr);
}

TEST(Property, RandomRequestsMeetTheContract) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the cases must repeat.
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  for (int round = 0; round < (on_gpu() ? 15 : 6); ++round) {
    Problem problem{.operation = static_cast<Operation>(1 + round % 4),
                    .batch = 1 + below(3),
                    .m = 1 + below(on_gpu() ? 600 : 60),
                    .n = 1 + below(on_gpu() ? 300 : 60),
                    .scalar = static_cast<Scalar>(below(2))};
    if (problem.operation == Operation::kQr) {
      problem.mode = static_cast<QrMode>(below(3));
      problem.positive = below(2) == 1;
    } else {
      if (problem.m < problem.n) std::swap(problem.m, problem.n);
      problem.k = 1 + below(problem.n);
    }
    if (problem.operation == Operation::kOrmqr) {
      problem.side = static_cast<Side>(below(2));
      problem.transpose = below(2) == 1;
    }
    for (const runtime::Role role : {kInput, kOutput, kOperand, &Problem::r}) {
      problem.*role = {static_cast<Order>(below(2)),
                       below(2) == 0 ? kPacked : std::max(problem.m, problem.n) + below(5)};
    }
    EXPECT_EQ(Job(problem, kDense, static_cast<int>(below(4))).run().failure(), "")
        << format_request({problem});
  }
}

class Large : public testing::Test {
  void SetUp() override {
    if (!on_gpu()) GTEST_SKIP() << "needs a GPU, and QRJIT_DEVICE=cuda";
  }
};

TEST_F(Large, Qr) {
  expect_right({"100000x8 op=qr", "4096x32 op=qr positive=1", "24x512 op=qr", "1x2048 op=qr positive=1",
                "1x40000x256 op=qr", "1x512x4096 op=qr", "2x1024 op=qr type=f64",
                "1x1500x300 op=qr mode=complete", "20001x40 op=qr positive=1"});
}

TEST_F(Large, ProductsAndLeastSquares) {
  expect_right({"1x2048 op=orgqr", "2x700x1500 op=ormqr side=right", "1x2048x1500 op=lstsq k=700",
                "50000x12x4 op=lstsq"},
               kDense);
}

TEST_F(Large, MillionsOfRows) {
  expect_right({"1x3000001x9 op=qr", "2x1000000x20 type=f64", "1x300000x70 op=lstsq k=2"}, kDense);
}

}  // namespace
}  // namespace qrjit::contract
