// What holds of the default plans on each GPU, with none of them present.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>
#include <set>

#include "codegen/core/assembler.h"
#include "runtime/base/parallel.h"
#include "runtime/planning/planner.h"
#include "templates/code_evictor.h"

namespace qrjit::contract {
namespace {

const std::vector<std::string> kChallengeShapes = {"20x32",   "40x176", "40x352", "640x512",
                                                   "60x1024", "8x2048", "2x4096"};
const std::vector<std::string> kArchitectures = {"sm_80",  "sm_86",  "sm_87",  "sm_89",  "sm_90a",
                                                 "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"};
// These share an instruction set and a size of shared memory with another, so two shapes do for them.
const std::set<std::string> kVariants = {"sm_87", "sm_89", "sm_103", "sm_110", "sm_121"};
const std::vector<std::string> kVariantShapes = {"640x512", "8x2048"};

// The largest number that comes before `what` in an assembler's log.
int largest(const std::string& log, const std::string& what) {
  const std::regex pattern("([0-9]+) " + what);
  int found = 0;
  for (std::sregex_iterator match(log.begin(), log.end(), pattern), end; match != end; ++match)
    found = std::max(found, std::stoi((*match)[1]));
  return found;
}

class Architecture : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Targets, Architecture, testing::ValuesIn(kArchitectures),
                         [](const auto& info) { return info.param; });

void expect_to_assemble_and_hardly_spill(const std::string& arch, const std::vector<std::string>& shapes) {
  const GpuInfo gpu = find_gpu(arch);
  runtime::parallel_for(shapes.size(), [&](size_t index) {
    SCOPED_TRACE(shapes[index]);
    const Problem problem = parse_request(shapes[index]).problem;
    const runtime::Blueprint blueprint = runtime::make_blueprint(gpu, {problem}, nullptr);
    for (const codegen::KernelSource& kernel : blueprint.schedule.kernels) {
      EXPECT_LE(kernel.smem_bytes, gpu.smem_bytes_per_block) << kernel.name;
      EXPECT_LE(kernel.smem_bytes * kernel.blocks_per_sm, gpu.smem_bytes_per_sm) << kernel.name;
    }
    for (const GeneratedKernel& log :
         generate_code(gpu, problem, Stage::kAssemblerLog, {.config = blueprint.info.config})) {
      EXPECT_THAT(log.text, testing::ContainsRegex("[Uu]sed [0-9]+ registers")) << log.name;
      EXPECT_THAT(log.text, testing::Not(testing::HasSubstr("serialized"))) << log.name;
      EXPECT_THAT(log.text, testing::HasSubstr(" bytes spill stores")) << log.name;
      EXPECT_LE(largest(log.text, "bytes spill stores"), arch == "sm_90a" ? 0 : 256) << log.name;
      // Static shared memory would be on top of what was counted above. The system reserves 1 KiB anyway.
      EXPECT_THAT(largest(log.text, "bytes smem"), testing::AnyOf(0, 1024)) << log.name;
    }
  });
}

TEST_P(Architecture, DefaultPlansAssembleWithinItsSharedMemoryAndHardlySpill) {
  expect_to_assemble_and_hardly_spill(GetParam(),
                                      kVariants.contains(GetParam()) ? kVariantShapes : kChallengeShapes);
}

TEST(Targets, GeneralPlansAssembleAndHardlySpill) {
  for (const char* arch : {"sm_80", "sm_90a", "sm_120"}) {
    expect_to_assemble_and_hardly_spill(
        arch, {"64x96x48 type=c128 op=lstsq pivoting=1", "1x15000x30 type=c128 op=qr", "1x2048 pivoting=1",
               "1000x16 type=c64"});
  }
}

TEST(Targets, NarrowPlansAssembleAndHardlySpill) {
  for (const char* arch : {"sm_80", "sm_90a", "sm_120"}) {
    expect_to_assemble_and_hardly_spill(arch, {"1x3000000x1 op=ormqr k=8", "1x3000000x20 op=ormqr k=8",
                                               "1x3000000x2 op=ormqr k=24 type=f64"});
  }
}

TEST(Targets, EveryKnownArchitectureIsTested) {
  for (const GpuInfo& gpu : known_gpus()) EXPECT_THAT(kArchitectures, testing::Contains(gpu.arch()));
}

TEST(Targets, TeamsAreClustersFromHopperOnAsFarAsTheyFit) {
  const auto cluster_size = [](const char* model, int team) {
    const PlanRequest request = parse_request("1x8192x64 config=strip:team=" + std::to_string(team));
    return runtime::make_blueprint(find_gpu(model), request, nullptr).schedule.kernels.at(0).cluster_size;
  };
  for (const char* model : {"H100", "H20", "B200", "B300", "5090"})
    EXPECT_EQ(cluster_size(model, 8), 8) << model;
  for (const char* model : {"H100", "GB200"}) EXPECT_EQ(cluster_size(model, 16), 16) << model;
  for (const char* model : {"H20", "5090"}) EXPECT_EQ(cluster_size(model, 16), 1) << model;
  EXPECT_EQ(cluster_size("A100", 8), 1);
}

TEST(Targets, NoCompilerShortensTheCodeEvictor) {
  const std::string ptx = codegen::generate(templates::code_evictor_kernel(), codegen::Stage::kPtx);
  EXPECT_GT(codegen::assemble(ptx, "sm_90a").cubin.size(), size_t{256} << 10);
}

// Calls `test` with shapes of every kind, on every architecture.
void for_each_kind_of_shape(Scalar scalar, const std::function<void(const GpuInfo&, const Problem&)>& test) {
  std::vector<std::string> shapes = {
      "100000x8",   "70000x33",    "20000x65",    "4096x64",     "256x256",     "1x8192",      "1x16384",
      "1x512x8192", "1x40000x256", "1x100000x32", "64x4096x128", "3000x1000x1", "3000x1x1000", "1x3000001x9"};
  shapes.insert(shapes.end(), kChallengeShapes.begin(), kChallengeShapes.end());
  for (const std::string& arch : kArchitectures) {
    for (const std::string& shape : shapes) {
      Problem problem = parse_shape(shape);
      problem.scalar = scalar;
      SCOPED_TRACE(shape + " on " + arch);
      test(find_gpu(arch), problem);
    }
  }
}

class Type : public testing::TestWithParam<Scalar> {};
INSTANTIATE_TEST_SUITE_P(Targets, Type, testing::Values(Scalar::kF32, Scalar::kF64),
                         [](const auto& info) { return info.param == Scalar::kF32 ? "f32" : "f64"; });

TEST_P(Type, EveryKindOfShapeHasAPlanWhoseWorkspaceIsAtMostTheInputPlus32MiB) {
  for_each_kind_of_shape(GetParam(), [](const GpuInfo& gpu, const Problem& problem) {
    const size_t input_bytes =
        problem.batch * problem.m * problem.n * (problem.scalar == Scalar::kF32 ? 4 : 8);
    try {
      EXPECT_LE(runtime::make_blueprint(gpu, {problem}, nullptr).info.workspace_bytes,
                input_bytes + (size_t{32} << 20));
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  });
}

}  // namespace
}  // namespace qrjit::contract
