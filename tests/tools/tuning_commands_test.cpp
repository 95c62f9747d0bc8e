// The subcommands plan, sweep, tuning, warm, cache and fit.
#include <thread>

#include "qrjit/tuning.hpp"
#include "tests/tools/program.h"

namespace qrjit::tools {
namespace {

using testing::HasSubstr;

class TuningCommands : public Program {
 protected:
  // With a cache of the test's own.
  std::string output_of(const std::string& arguments, const std::string& settings = "",
                        int status = 0) const {
    const Finished finished = qrjit(arguments, "QRJIT_CACHE_DIR=cache " + settings);
    EXPECT_EQ(finished.status, status) << arguments << "\n" << finished.err;
    return finished.out;
  }
};

TEST_F(TuningCommands, WarmUpToASizeServesARunWithSizeClasses) {
  expect_refusal("warm --up-to 4 --gpu H100", "rows and columns");
  output_of("warm --up-to 4x3 --gpu H100 --op geqrf");
  EXPECT_THAT(output_of("check --shapes 3x2x3 70x4x1 --cases dense", "QRJIT_NO_COMPILE=1"),
              HasSubstr("2 of 2 passed"));
}

TEST_F(TuningCommands, WarmReadsWhatARunRecordedAndTheCacheCanBeLookedAfter) {
  output_of("check --shapes 3x5x4 --cases dense", "QRJIT_RECORD=shapes.txt");
  EXPECT_EQ(read("shapes.txt"), "3x5x4\n");
  output_of("cache clear");
  EXPECT_THAT(output_of("warm --from shapes.txt --arch sm_80 --op geqrf"),
              HasSubstr("1 compiled, 0 already cached"));
  EXPECT_THAT(output_of("warm --shapes 3x5x4 --gpu A100 --op geqrf"),
              HasSubstr("0 compiled, 1 already cached"));
  EXPECT_THAT(output_of("cache list"),
              testing::AllOf(HasSubstr("sm_80"), HasSubstr("nvJitLink"), HasSubstr("1 kernels")));
  EXPECT_THAT(output_of("cache verify"), HasSubstr("0 damaged"));

  write("cache/kernels/0123456789abcdef.qrk", "cut short");
  EXPECT_THAT(output_of("cache verify", "", 1), HasSubstr("damaged: "));
  EXPECT_THAT(output_of("cache prune"), HasSubstr("removed 1 files, 9 bytes"));
  EXPECT_THAT(output_of("cache prune --max-size 1K"), HasSubstr("removed 1 files"));
}

TEST_F(TuningCommands, ASweepChangesThePlanAndItsResultsTravel) {
  EXPECT_THAT(output_of("plan --shapes 3x5x4"), HasSubstr("source=rule"));
  EXPECT_THAT(output_of("sweep --shapes 3x5x4 2x3 --max-candidates 2 --budget 5m"),
              testing::ContainsRegex("3x5x4: . candidates\n  default .* us .*\n  best .* us "));
  EXPECT_THAT(output_of("plan --shapes 3x5x4"), HasSubstr("source=tuned"));
  EXPECT_THAT(output_of("tuning export mine.json"), HasSubstr("2 tuning results"));
  EXPECT_THAT(output_of("tuning merge mine.json mine.json --out all.json"), HasSubstr("2 tuning results"));
  EXPECT_THAT(output_of("tuning import all.json", "QRJIT_CACHE_DIR=other"), HasSubstr("2 tuning results"));
  EXPECT_THAT(output_of("plan --shapes 3x5x4", "QRJIT_CACHE_DIR=other"), HasSubstr("source=tuned"));
  EXPECT_THAT(output_of("fit all.json --out fitted.rule"), HasSubstr("2 shapes used"));
  EXPECT_THAT(read("fitted.rule"), HasSubstr("shape 3 5 4"));
}

TEST_F(TuningCommands, APivotedComplexProblemIsSweptOnItsOwn) {
  const std::string problem = " --shapes 2x5x3 --dtype c64 --mode r";
  EXPECT_THAT(output_of("sweep --pivoting --max-candidates 1" + problem),
              testing::ContainsRegex("best .* registers:"));
  EXPECT_THAT(output_of("plan --pivoting" + problem), HasSubstr("source=tuned"));
  EXPECT_THAT(output_of("plan" + problem), HasSubstr("source=rule"));
}

std::string tuning_file(const std::string& problem, const std::string& best = "") {
  return R"({"format": "qrjit-tuning", "version": 1, "records": [{"gpu": "NVIDIA H100 80GB HBM3", "arch": "sm_90a",
             "sm_count": 132, "generator": "g", "unix_seconds": 1, "complete": true, "default": "",
             "candidates": [], "problem": ")" +
         problem + R"(", "best": ")" + best + R"("}]})";
}

TEST_F(TuningCommands, MergesAtTheSameTimeLoseNothing) {
  constexpr int kWriters = 12;
  std::vector<std::jthread> writers;
  for (int i = 0; i < kWriters; ++i) write(std::to_string(i), tuning_file(std::to_string(i + 1) + "x63"));
  for (int i = 0; i < kWriters; ++i)
    writers.emplace_back([this, i] { merge_tuning({folder_ / std::to_string(i)}, folder_ / "all.json"); });
  writers.clear();
  EXPECT_EQ(merge_tuning({}, folder_ / "all.json"), kWriters);
  EXPECT_FALSE(std::filesystem::exists(folder_ / "all.json.lock"));
}

TEST_F(TuningCommands, FilesThatAreRewrittenKeepTheirLinksAndModes) {
  namespace fs = std::filesystem;
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  write("one.json", tuning_file("1x63"));
  write_small_input();
  fs::create_directory(folder_ / "out");
  for (const auto& [command, link] : {std::pair("tuning merge one.json --out out/all.json", "out/all.json"),
                                      {"factor a.npy --out out", "out/h.npy"}}) {
    fs::create_symlink("../real", folder_ / link);
    output_of(command);
    fs::permissions(folder_ / "real", kPrivate);
    output_of(command);
    EXPECT_TRUE(fs::is_symlink(folder_ / link));
    EXPECT_EQ(fs::status(folder_ / "real").permissions(), kPrivate);
    EXPECT_GT(fs::file_size(folder_ / "real"), 100);
    fs::remove(folder_ / "real");
  }
}

TEST_F(TuningCommands, ATuningFileIsReadAgainWhenItChanges) {
  setenv("QRJIT_TUNING", (folder_ / "t.json").c_str(), 1);
  for (const char* config : {"registers:panel_width=4", "registers:fold=1,panel_width=4"}) {
    write("t.json", tuning_file("3x5x4", config));
    const PlanInfo info = describe_plan(find_gpu("H100"), parse_shape("3x5x4"));
    EXPECT_EQ(info.source, PlanSource::kTuned);
    EXPECT_THAT(config, testing::StartsWith(info.config));
  }
  EXPECT_THAT(output_of("plan --shapes 3x5x4"), HasSubstr("source=tuned"))
      << "the simulator follows its model";
  unsetenv("QRJIT_TUNING");
}

TEST_F(TuningCommands, AReleasedResultOutlivesOneOfItsParameters) {
  write("t.json", tuning_file("9x40", "strip:alone=1,depth=1,panel_width=16,team=1,warps=2"));
  EXPECT_THAT(output_of("plan --gpu H100 --shapes 9x40", "QRJIT_TUNING=t.json"),
              testing::ContainsRegex("strip:depth=1,panel_width=16,team=1,warps=2 +source=tuned"));
}

TEST_F(TuningCommands, NameBadInput) {
  write("typed.txt", "16x512\r\n\r\n16*512\r\n");
  expect_refusal("warm --arch sm_90a --from typed.txt", "typed.txt, line 3: bad shape '16*512'");
  expect_refusal("warm --arch sm_90a --from missing.txt", "missing.txt: No such file");
  expect_refusal("warm --arch sm_90a --from .", "Is a directory");
  expect_refusal("warm --arch sm_90a", "give --shapes or --from");
  expect_refusal("plan --shapes 1x8 --arch sm_70", "unknown GPU 'sm_70'");
  expect_refusal("plan --shapes 1x8 --arch sm_80 --gpu H200", "no --gpu has the architecture sm_80");
  expect_refusal("sweep --shapes 1x8 --budget soon", "--budget is 'soon'");
  expect_refusal("cache prune --max-size lots", "'lots' is not a size");
  expect_refusal("tuning merge typed.txt", "--out");
  expect_refusal("tuning import typed.txt", "typed.txt: not a valid tuning file");
}

}  // namespace
}  // namespace qrjit::tools
