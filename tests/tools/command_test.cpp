// The subcommands factor, check, bench and emit.
#include <cmath>
#include <cstring>
#include <fstream>

#include <csignal>
#include "qrjit/cache.hpp"
#include "qrjit/verify.hpp"

#include "tests/tools/program.h"
#include "tools/npy.h"
#include "tools/output_folder.h"

namespace qrjit::tools {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(Program, HasHelpThroughout) {
  for (const std::string name : {"factor", "check", "bench", "emit"}) {
    EXPECT_THAT(qrjit("--help").out, HasSubstr(name));
    const Finished help = qrjit(name + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("--panel-width"));
  }
  EXPECT_EQ(qrjit("--version").out, "qrjit " + versions().qrjit + "\n");
  expect_refusal("", "Usage");
}

TEST_F(Program, NamesWhatIsWrongWithItsArguments) {
  expect_refusal("factorize", "factorize");
  expect_refusal("check --shapes 16by512", "16by512");
  expect_refusal("check --shapes 0x8", "no elements");
  expect_refusal("check --shapes 2000000000x2000000000", "size overflow");
  expect_refusal("check --shapes 2000000000x32", "out of memory");
  expect_refusal("check --cases sparse", "'sparse'");
  expect_refusal("check --cond -1", "--cond");
  expect_refusal("check --device tpu", "tpu");
  expect_refusal("check --suite challenge --shapes 3x3", "no case");
  expect_refusal("bench --repeats 0", "--repeats");
  expect_refusal("bench --warmup 1.5", "'1.5'");
  expect_refusal("bench --baselines --device sim", "needs a GPU");
  expect_refusal("factor a.npy --out . --mode full", "full");
  expect_refusal("check --op ormqr --pivoting", "--pivoting is only for");
  expect_refusal("check --op qr --rcond 0.1", "--rcond is only for");
  expect_refusal("check --rcond nan", "'nan'");
  expect_refusal("bench --suite targets --dtype c64", "no case");
  expect_refusal("factor a.npy --out . --rcond 0.1", "needs --rhs");
  expect_refusal("factor a.npy --out . --rhs b.npy --mode r", "--rhs writes neither");
  expect_refusal("emit", "--shapes");
  expect_refusal("emit --shapes 4x64 --arch sm_70", "sm_70");
  expect_refusal("emit --shapes 4x64 --panel-width 7", "panel width");
  expect_refusal("emit --shapes 4x8 --kernel nothing", "'nothing'");
}

TEST_F(Program, NeverFallsBackToTheSimulator) {
  const Finished finished = qrjit("check --shapes 2x8 --device cuda", "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(finished.status, 2);
  EXPECT_THAT(finished.err, testing::AnyOf(HasSubstr("driver"), HasSubstr("GPU")));
}

TEST_F(Program, FactorGivesLapacksAnswerInCOrder) {
  write("wide.npy",
        npy_file(npy_dictionary(">i2", "(2, 4)", true), {0, 3, 0, 4, 0, 1, 0, 2, 0, 2, -1, -1, 0, 0, 0, 5}));
  ASSERT_EQ(qrjit("factor wide.npy --out new/folder").err, "");
  const Array h = array("new/folder/h.npy");
  const Array tau = array("new/folder/tau.npy");
  EXPECT_THAT(h.shape, ElementsAre(2, 4));
  EXPECT_THAT(tau.shape, ElementsAre(2));
  std::vector<float> values(10);
  std::memcpy(values.data(), (h.bytes + tau.bytes).data(), 40);
  EXPECT_THAT(values, testing::Pointwise(testing::FloatNear(1e-5),
                                         {-5., -2.2, -0.4, -4., 0.5, 0.4, -2.2, 3., 1.6, 0.}));
}

TEST_F(Program, FactorKeepsLeadingDimensionsAndFp64) {
  const Problem problem = {.batch = 6, .m = 7, .n = 4, .scalar = Scalar::kF64, .output = {Order::kRowMajor}};
  std::vector<double> a(6UL * 7 * 4);
  generate_input(problem, {Family::kMixed}, a.data());
  write("a.npy", npy_file(npy_dictionary("<f8", "(2, 3, 7, 4)"), bytes_of(a), 3));
  ASSERT_EQ(qrjit("factor a.npy --out .").err, "");
  ASSERT_EQ(array("h.npy").scalar, Scalar::kF64);
  ASSERT_THAT(array("h.npy").shape, ElementsAre(2, 3, 7, 4));
  ASSERT_THAT(array("tau.npy").shape, ElementsAre(2, 3, 4));
  EXPECT_EQ(
      check_geqrf(problem, a.data(), array("h.npy").bytes.data(), array("tau.npy").bytes.data()).failure, "");
}

TEST_F(Program, FactorWritesQAndRInEachMode) {
  Problem problem = {.operation = Operation::kQr,
                     .batch = 2,
                     .m = 7,
                     .n = 4,
                     .output = {Order::kRowMajor},
                     .r = {Order::kRowMajor},
                     .positive = true};
  std::vector<float> a(2UL * 7 * 4);
  generate_input(problem, {}, a.data());
  write("a.npy", npy_file(npy_dictionary("<f4", "(2, 7, 4)"), bytes_of(a)));
  for (const std::string mode : {"reduced", "complete", "r"}) {
    ASSERT_EQ(qrjit("factor a.npy --positive --mode " + mode + " --out " + mode).err, "");
    problem.mode = parse_qr_mode(mode);
    const int inner = mode == "complete" ? 7 : 4;
    Array r = array(mode + "/r.npy");
    ASSERT_THAT(r.shape, ElementsAre(2, inner, 4));
    ASSERT_EQ(fs::exists(folder_ / mode / "q.npy"), mode != "r");
    Array q = mode == "r" ? Array{{2, 7, inner}} : array(mode + "/q.npy");
    ASSERT_THAT(q.shape, ElementsAre(2, 7, inner));
    EXPECT_EQ(
        check_result(problem, {.input = a.data(), .output = q.bytes.data(), .r = r.bytes.data()}).failure,
        "");
  }
}

TEST_F(Program, FactorPivotsAComplexFile) {
  Problem problem = {
      .batch = 2, .m = 5, .n = 3, .scalar = Scalar::kC64, .output = {Order::kRowMajor}, .pivoting = true};
  std::vector<float> a(2UL * 2 * 5 * 3);
  generate_input(problem, {}, a.data());
  write("a.npy", npy_file(npy_dictionary("<c8", "(2, 5, 3)"), bytes_of(a)));
  ASSERT_EQ(qrjit("factor a.npy --out . --pivoting").err, "");
  Array h = array("h.npy");
  ASSERT_EQ(h.scalar, Scalar::kC64);
  ASSERT_THAT(h.shape, ElementsAre(2, 5, 3));
  ASSERT_THAT(array("pivots.npy").shape, ElementsAre(2, 3));
  ASSERT_THAT(read("pivots.npy"), HasSubstr("'<i4'"));
  std::vector<int32_t> pivots(6);
  std::memcpy(pivots.data(), read("pivots.npy").substr(read("pivots.npy").size() - 24).data(), 24);
  EXPECT_EQ(check_result(problem, {.input = a.data(),
                                   .output = h.bytes.data(),
                                   .tau = array("tau.npy").bytes.data(),
                                   .pivots = pivots.data()})
                .failure,
            "");
  expect_refusal("factor a.npy --out . --dtype f32", "a.npy: it holds complex numbers");
}

TEST_F(Program, FactorSolvesASystemOfAnyRank) {
  write("a.npy", npy_file(npy_dictionary("<f4", "(3, 2)"), bytes_of<float>({1, 1, 0, 0, 0, 0})));
  write("b.npy", npy_file(npy_dictionary("<i4", "(3,)"), bytes_of<int32_t>({4, 1, 7})));
  expect_refusal("factor a.npy --rhs b.npy --out out", "matrix 0 does not have full rank");
  EXPECT_FALSE(fs::exists(folder_ / "out"));
  ASSERT_EQ(qrjit("factor a.npy --rhs b.npy --out out --rcond 1e-3").err, "");
  ASSERT_THAT(array("out/x.npy").shape, ElementsAre(2));
  std::vector<float> x(2);
  std::memcpy(x.data(), array("out/x.npy").bytes.data(), 8);
  EXPECT_THAT(x, testing::Each(testing::FloatNear(2, 1e-5)));
  EXPECT_EQ(array("out/rank.npy").bytes, bytes_of<float>({1}));

  write("short.npy", npy_file(npy_dictionary("<f4", "(2,)"), bytes_of<float>({1, 2})));
  expect_refusal("factor a.npy --rhs short.npy --out out", "has the shape (2), but a.npy needs (3)");
}

TEST_F(Program, FactorTakesAnEmptyArray) {
  write("no_columns.npy", npy_file(npy_dictionary("<f4", "(2, 0)"), ""));
  ASSERT_EQ(qrjit("factor no_columns.npy --out . --mode complete").err, "");
  EXPECT_EQ(array("q.npy").bytes, bytes_of<float>({1, 0, 0, 1}));

  write("a.npy", npy_file(npy_dictionary("<f4", "(0, 5, 3)"), ""));
  ASSERT_EQ(qrjit("factor a.npy --out .").status, 0);
  EXPECT_THAT(array("h.npy").shape, ElementsAre(0, 5, 3));
  EXPECT_THAT(array("tau.npy").shape, ElementsAre(0, 3));
}

TEST_F(Program, AFailedFactorLeavesNothingBehind) {
  write_small_input();
  write("short.npy", read("a.npy").substr(0, read("a.npy").size() - 1));
  write("vector.npy", npy_file(npy_dictionary("<f4", "(1,)"), "1234"));
  expect_refusal("factor missing.npy --out new/out", "missing.npy: No such file");
  expect_refusal("factor . --out new/out", "directory");
  expect_refusal("factor short.npy --out new/out", "short.npy: it is truncated");
  expect_refusal("factor vector.npy --out new/out", "2 dimensions");
  expect_refusal("factor a.npy --out new/out --panel-width 7", "panel width");
  expect_refusal("factor a.npy --out a.npy/out", "cannot write a.npy/out");
  EXPECT_FALSE(fs::exists(folder_ / "new"));
}

TEST_F(Program, AFailedFactorLosesNothing) {
  write_small_input();
  fs::create_directories(folder_ / "out/tau.npy");
  write("out/h.npy", read("a.npy"));
  expect_refusal("factor a.npy --out out", "tau.npy");
  fs::remove(folder_ / "out/tau.npy");
  expect_refusal("factor out/h.npy --out out", "would replace the input");

  // As on a full disk, the write stops part of the way through.
  write("many.npy", npy_file(npy_dictionary("<f4", "(999, 2, 2)"), bytes_of(std::vector<float>(3996, 1))));
  ASSERT_EQ(qrjit("factor many.npy --out elsewhere").status, 0);
  EXPECT_THAT(qrjit("factor many.npy --out out", "ulimit -f 4 &&").err, HasSubstr("cannot write out/h.npy"));
  EXPECT_EQ(read("out/h.npy"), read("a.npy"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / "out"), {}), 1);
}

TEST_F(Program, FactorNamesResultsOfAnEarlierRunThatItDidNotReplace) {
  write_small_input();
  EXPECT_EQ(qrjit("factor a.npy --out out --mode reduced").err, "");
  EXPECT_THAT(qrjit("factor a.npy --out out --mode r").err, HasSubstr("out/q.npy is from an earlier run"));
}

TEST_F(Program, ASignalToStopLeavesNothingOfTheOutput) {
  const auto stopped = [&] {
    OutputFolder folder(folder_ / "new/deep");
    folder.stage("h.npy", {"half"});
    std::raise(SIGTERM);
    folder.publish();
  };
  GTEST_FLAG_SET(death_test_style, "fast");
  EXPECT_EXIT(stopped(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_FALSE(std::filesystem::exists(folder_ / "new"));
}

TEST_F(Program, TheSuiteOfTargetsIsNarrowedByShapeAndType) {
  expect_refusal("bench --suite targets --shapes 3x5", "--suite targets has no case");
  expect_refusal("bench --suite targets --shapes 100000x8 --dtype f64", "--suite targets has no case");
}

TEST_F(Program, CheckRunsEveryFamilyOnEveryShape) {
  const Finished finished =
      qrjit("check --shapes 3x8 2x12x5 --cases all --cond 4 --input-order column --output-order row");
  EXPECT_EQ(finished.status, 0) << finished.out << finished.err;
  EXPECT_THAT(finished.out, testing::ContainsRegex("2x12x5 +nearcollinear\\(4\\) +ok"));
  EXPECT_THAT(finished.out, HasSubstr("26 of 26 passed"));
}

TEST_F(Program, CheckAndBenchTakeEveryOperation) {
  for (const std::string operation :
       {"--mode reduced", "--mode complete", "--mode r", "--op orgqr", "--op ormqr", "--op lstsq"}) {
    EXPECT_THAT(qrjit("check --shapes 2x12x5 " + operation).out, HasSubstr("1 of 1 passed")) << operation;
    const Finished bench = qrjit("bench --shapes 2x12x5 --inputs 2 --repeats 1 " + operation);
    EXPECT_EQ(bench.status, 0) << bench.err;
    EXPECT_THAT(bench.out, HasSubstr('"' + operation.substr(operation.find(' ') + 1) + '"'));
  }
}

TEST_F(Program, CheckAndBenchTakeComplexTypesAndPivoting) {
  const std::string plan = " --shapes 2x5x3";
  EXPECT_THAT(qrjit("check --dtype c64 --pivoting --cases all" + plan).out,
              testing::ContainsRegex("2x5x3 c64 +rankdef.*13 of 13 passed"));
  const Finished bench = qrjit("bench --rcond 0.01 --cases rankdef --inputs 2 --repeats 1" + plan);
  ASSERT_EQ(bench.status, 0) << bench.err;
  const json result = bench.records().at(0);
  EXPECT_EQ(result["operation"], "lstsq");
  EXPECT_EQ(result["pivoting"], true);
  EXPECT_EQ(result["rcond"], 0.01);
}

TEST_F(Program, CheckCarriesOnPastABadPlanAndThenFails) {
  const Finished finished = qrjit("check --shapes 3x8 --config nonsense --config panel_width=7 default");
  EXPECT_EQ(finished.status, 1);
  EXPECT_THAT(finished.out,
              testing::ContainsRegex("error .*nonsense.*infeasible .*panel width.* ok .*1 of 3 passed"));
}

TEST_F(Program, TheSuitesHaveTheirCases) {
  // No plan can be made, so nothing large runs.
  EXPECT_THAT(qrjit("check --suite challenge --config nonsense").out, HasSubstr("0 of 22 passed"));
  EXPECT_EQ(qrjit("bench --suite challenge --config nonsense").records().size(), 12U);
  EXPECT_EQ(qrjit("bench --suite challenge --shapes 640x512 --config nonsense").records().size(), 4U);
  EXPECT_EQ(qrjit("bench --suite general --config nonsense").records().size(), 17U);
}

TEST_F(Program, BenchWritesAResultForEachCaseAndTheirMean) {
  const Finished finished =
      qrjit("bench --cases dense rank-deficient --shapes 3x8 --warmup 1 --repeats 3 --inputs 2 --seed 7");
  ASSERT_EQ(finished.status, 0) << finished.err;
  std::vector<json> records = finished.records();
  ASSERT_EQ(records.size(), 3U);
  json& result = records[1];
  EXPECT_EQ(result["format"], 1);
  EXPECT_EQ(result["shape"], "3x8");
  EXPECT_EQ(result["case"], "rankdef");
  EXPECT_EQ(result["seed"], 7);
  EXPECT_EQ(result["status"], "ok");
  EXPECT_EQ(result["inputs_per_repeat"], 2);
  EXPECT_EQ(result["times_us"].size(), 3U);
  EXPECT_THAT(result["errors"]["column_error_eps"].get<double>(),
              testing::AllOf(testing::Gt(0), testing::Le(64)));
  EXPECT_EQ(result["peak_memory_bytes"],
            4 * 3 * (64 + 64 + 8) + result["plan"]["workspace_bytes"].get<int>());
  EXPECT_EQ(result["versions"]["llvm"], versions().llvm);
  EXPECT_THAT(finished.err, HasSubstr(result["plan"]["config"].get<std::string>()));
  EXPECT_NEAR(records[2]["geometric_mean_us"].get<double>(),
              std::sqrt(records[0]["median_us"].get<double>() * result["median_us"].get<double>()), 1e-6);
}

TEST_F(Program, BenchGivesNoMeanForAPlanThatMissedACase) {
  const Finished finished =
      qrjit("bench --shapes 3x8 2x12x5 --config default nonsense --check probe --repeats 1");
  EXPECT_EQ(finished.status, 1);
  std::vector<std::string> seen;
  for (json& record : finished.records())
    seen.push_back(record.value("status", "mean") + " " + record.value("request", ""));
  EXPECT_THAT(seen, ElementsAre("ok default", "error --config nonsense", "ok default",
                                "error --config nonsense", "mean default"));
}

TEST_F(Program, EmitPrintsEachStageWithNoDevice) {
  const auto emit = [&](const std::string& arguments) {
    return qrjit("emit " + arguments, "QRJIT_DEVICE=cuda CUDA_VISIBLE_DEVICES=").out;
  };
  EXPECT_THAT(emit("--shapes 3x8 --stage llvm"), HasSubstr("define ptx_kernel void"));
  EXPECT_THAT(emit("--shapes 3x8 --arch sm_86 --stage log"), testing::ContainsRegex("[0-9]+ registers"));
  EXPECT_THAT(emit("--shapes 640x512 --arch sm_90a --panel-width 32 --stage ptx"),
              testing::AllOf(HasSubstr("panel_width=32"), HasSubstr(".target sm_90a"), HasSubstr("mma")));
}

}  // namespace
}  // namespace qrjit::tools
