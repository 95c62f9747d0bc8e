// Plans through the C++ and C APIs, on either device.
#include <fcntl.h>
#include <sys/wait.h>

#include <cmath>
#include <cstring>
#include <future>
#include <thread>

#include "qrjit/qrjit.h"
#include "qrjit/verify.hpp"
#include "runtime/base/slow_notice.h"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/planning/retired.h"
#include "runtime/planning/session.h"
#include "tests/runtime/factoring.h"
#include "tests/runtime/support.h"

namespace qrjit::test {
namespace {

using PlanTest = Sandbox;

TEST_F(PlanTest, RefusesBadPointersBeforeAnyWork) {
  const Device device = open_device();
  const Plan plan(device, kSmall);
  const Call call(device, plan);
  const auto with = [&](auto member, const Buffer& buffer, int offset) {
    return [&plan, &call, member, pointer = static_cast<char*>(buffer.data()) + offset] {
      Arguments arguments = call.arguments();
      arguments.*member = pointer;
      plan.execute(arguments);
    };
  };
  EXPECT_THAT(with(&Arguments::input, {}, 0), is_refused("the input pointer is null"));
  EXPECT_THAT(with(&Arguments::tau, call.tau, 2), is_refused("the tau pointer is not aligned to 4 bytes"));
  EXPECT_THAT(with(&Arguments::output, call.input, 0), is_refused("the same pointer and layout"));
  EXPECT_THAT(with(&Arguments::output, call.input, 236), is_refused("the input and the output overlap"));
  EXPECT_THAT(with(&Arguments::tau, call.output, 236), is_refused("the output and the tau overlap"));
}

TEST_F(PlanTest, RefusesBadArgumentsOfPivoting) {
  const Device device = open_device();
  const Plan plan(device, parse_request("3x5x4 pivoting=1").problem);
  const Call call(device, plan);
  Arguments arguments = call.arguments();
  const auto execute = [&] { plan.execute(arguments); };
  EXPECT_THAT(execute, is_refused("the pivots pointer is null"));
  const Buffer pivots(device, 12 * sizeof(int32_t));
  arguments.leading = arguments.pivots = static_cast<int32_t*>(pivots.data());
  EXPECT_THAT(execute, is_refused("the leading and the pivots overlap"));

  const Plan solver(device, parse_request("1x0x0 op=lstsq pivoting=1").problem);
  EXPECT_THAT([&] { solver.execute({.rcond = std::nan("")}); }, is_refused("rcond is NaN"));
}

TEST_F(PlanTest, InPlaceGivesTheSameBits) {
  const Device device = open_device();
  const Factoring apart(device, Plan(device, {.batch = 3, .m = 5, .n = 4, .input = {Order::kColumnMajor}}));
  const Factoring in_place(device, apart.plan);
  Arguments arguments = in_place.call.arguments();
  arguments.output = in_place.call.input.data();
  in_place.plan.execute(arguments);
  EXPECT_EQ(download(device, in_place.call.input), apart.run_and_check());
}

TEST_F(PlanTest, AnEmptyProblemNeedsNoMemoryAndNoKernel) {
  set("QRJIT_NO_COMPILE", "1");
  for (const char* shape : {"0x8", "3x0x8", "3x8x0"}) {
    const Plan plan(open_device(), parse_shape(shape));
    EXPECT_EQ(plan.info().launches, 0);
    EXPECT_NO_THROW(plan.execute({}));
  }
}

TEST_F(PlanTest, PinsAndNamesBadOptions) {
  const GpuInfo gpu = find_gpu("H100");
  const Problem problem = parse_shape("16x512");
  const PlanInfo usual = describe_plan(gpu, problem);
  const PlanInfo pinned = describe_plan(gpu, problem, {.config = usual.config});
  EXPECT_EQ(pinned.source, PlanSource::kPinned);
  EXPECT_EQ(pinned.kernels, usual.kernels);
  EXPECT_THAT(describe_plan(gpu, problem, {.panel_width = 32}).config, testing::HasSubstr("panel_width=32"));

  const auto plan = [&](const PlanOptions& options) { return [=] { describe_plan(gpu, problem, options); }; };
  EXPECT_THAT(plan({.panel_width = -1}), is_refused("the panel width is -1"));
  EXPECT_THAT(plan({.panel_width = 7}), fails(ErrorCode::kInfeasible, "panel width"));
  EXPECT_THAT(plan({.config = "nonesuch"}), is_refused("unknown template 'nonesuch'"));
  EXPECT_THAT(plan({.panel_width = 16, .config = "panel_width=32"}), is_refused("contradicts"));
}

TEST_F(PlanTest, ARetiredNameGetsTheNearestPlanAndOneWarning) {
  const runtime::TemplateNames released = {{"gone", {"team"}}, {"strip", {"lost", "warps"}}};
  const auto nearest = [&](const char* text) {
    return runtime::format_config(runtime::without_retired(
        runtime::parse_config(text), runtime::template_problem(runtime::resolve(parse_shape("16x512"))),
        runtime::template_gpu(find_gpu("H100"), false), released));
  };
  const std::string log = standard_error_of([&] {
    EXPECT_EQ(nearest("gone:team=3"), "");
    EXPECT_EQ(nearest("gone:team=4"), "");
    EXPECT_EQ(nearest("strip:lost=1,warps=8"), "strip:warps=8");
    EXPECT_EQ(nearest("strip:lost=1,warps=3"), "strip");
    EXPECT_EQ(nearest("lost=1,warps=8"), ":warps=8");
    EXPECT_EQ(nearest("strip:typo=1"), "strip:typo=1");
    EXPECT_EQ(nearest("strip:warps=3"), "strip:warps=3");
  });
  EXPECT_EQ(occurrences(log, "warning"), 2) << log;
}

TEST_F(PlanTest, AReleasedParameterThatHasGoneIsOneWarningAndTheRestStaysPinned) {
  const std::string log = standard_error_of([] {
    for (const auto& [text, nearest] :
         {std::pair("20x32 config=registers:panel_width=32,warps=4", "registers:panel_width=32"),
          {"16x257 config=strip:alone=1,depth=1,panel_width=16,peel=1,team=1,warps=4",
           "strip:depth=1,panel_width=16,peel=1,team=1,warps=4"},
          {"640x128 config=strip:alone=0,depth=1,gram=1,panel_width=32,team=1,warps=4",
           "strip:depth=1,gram=1,panel_width=32,team=1,warps=4"}}) {
      const PlanRequest request = parse_request(text);
      EXPECT_EQ(describe_plan(find_gpu("H100"), request.problem, request.options).config, nearest);
    }
  });
  EXPECT_EQ(occurrences(log, "warning: the parameter warps"), 1) << log;
  EXPECT_EQ(occurrences(log, "warning: the parameter alone"), 1) << log;
}

TEST_F(PlanTest, WhatTheFirstReleasePrintedStillGivesAPlan) {
  for (const char* text : {"20x32 config=registers:panel_width=32,warps=1",
                           "40x65 config=strip:alone=0,depth=1,panel_width=32,peel=1,team=1,warps=4",
                           "1x1000000x64 config=streaming:panel_width=8,team=132"}) {
    const PlanRequest request = parse_request(text);
    EXPECT_GT(describe_plan(find_gpu("H100"), request.problem, request.options).launches, 0) << text;
  }
}

TEST_F(PlanTest, TallProductsWithQKeepTheWorkspaceLimit) {
  for (const char* gpu : {"H100", "sm_86"}) {
    for (const int64_t k : {1, 8, 17, 31, 32, 70}) {
      for (const int64_t n : {1, 14, 31, 70}) {
        for (const std::string op : {"ormqr", "orgqr"}) {
          if (op == "orgqr" && n < k) continue;
          const std::string text = "2x3000000x" + std::to_string(n) + " op=" + op + " k=" + std::to_string(k);
          const PlanRequest request = parse_request(text);
          const int64_t input_bytes = 2 * 3000000 * (op == "ormqr" ? n + k : n) * 4;
          EXPECT_LE(describe_plan(find_gpu(gpu), request.problem).workspace_bytes, input_bytes + (32 << 20))
              << text;
        }
      }
    }
  }
}

TEST_F(PlanTest, AChildForkedDuringACompilationCanLoadThatKernel) {
  const Device device(DeviceKind::kSimulator);
  std::promise<void> compiling;
  const codegen::KernelSource source{.name = "slow", .body = [&](codegen::Kernel&) {
                                       compiling.set_value();
                                       std::this_thread::sleep_for(std::chrono::milliseconds(200));
                                     }};
  const std::jthread thread([&] { device.session().kernels.get(source); });
  compiling.get_future().wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(device.session().kernels.get(source) == nullptr ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(PlanTest, TheSimulatorRehearsesADeployment) {
  const auto plan = [] { const Plan made(Device(DeviceKind::kSimulator), kSmall); };
  set("QRJIT_NO_COMPILE", "1");
  warm_cache({find_gpu("A100")}, {{kSmall}});
  EXPECT_THAT(plan, fails(ErrorCode::kNotCached, "for sm_90a"));
  set("QRJIT_NO_COMPILE", "0");
  plan();
  set("QRJIT_NO_COMPILE", "1");
  EXPECT_THAT(standard_error_of(plan), testing::HasSubstr("a GPU would miss it"));
  clear_cache();
  warm_cache({Device(DeviceKind::kSimulator).gpu()}, {{kSmall}});
  EXPECT_EQ(standard_error_of(plan), "");
}

TEST_F(PlanTest, ASlowCompilationIsAnnouncedOnceAndOnlyOnATerminal) {
  const auto work = [](int patience, const char* name) {
    const runtime::SlowNotice notice(std::chrono::milliseconds(patience), name);
    std::this_thread::sleep_for(std::chrono::milliseconds(patience == 0 ? 300 : 0));
  };
  EXPECT_EQ(standard_error_of([&] { work(0, "in a file"); }), "");
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  if (screen < 0 || unlockpt(screen) != 0) GTEST_SKIP() << "there are no pseudo-terminals";
  const int terminal = open(ptsname(screen), O_WRONLY | O_NOCTTY);
  const int usual = dup(STDERR_FILENO);
  dup2(terminal, STDERR_FILENO);
  work(60'000, "quick");
  work(0, "slow");
  work(0, "slow again");
  std::fputs(".", stderr);
  dup2(usual, STDERR_FILENO);
  std::string shown;
  for (char next = 0; read(screen, &next, 1) == 1 && next != '.';) shown += next;
  EXPECT_EQ(shown, "qrjit: slow\r\n");
  for (const int descriptor : {screen, terminal, usual}) close(descriptor);
}

TEST_F(PlanTest, OnlyHopperGetsItsOwnInstructionsAndNotIfAskedForPortable) {
  const auto ptx = [](const char* gpu, bool portable) {
    return generate_code(find_gpu(gpu), kSmall, Stage::kPtx, {.portable = portable}).at(0).text;
  };
  EXPECT_THAT(ptx("sm_90a", false), testing::HasSubstr(".target sm_90a"));
  EXPECT_THAT(ptx("sm_90a", true), testing::HasSubstr(".target sm_80"));
  EXPECT_THAT(ptx("sm_100", false), testing::HasSubstr(".target sm_90\n"));
  EXPECT_THAT(ptx("sm_89", false), testing::HasSubstr(".target sm_80"));
}

TEST_F(PlanTest, OnePlanServesManyThreadsAndStreams) {
  const Device device = open_device();
  const Plan plan(device, device.kind() == DeviceKind::kCuda ? parse_shape("6x300") : parse_shape("2x40"));
  const std::vector<float> expected = Factoring(device, plan).run_and_check();
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Stream stream(device);
      const Factoring own(device, plan);
      for (int round = 0; round < 3; ++round) EXPECT_EQ(own.run_and_check(stream.handle()), expected);
    });
  }
}

TEST_F(PlanTest, RecordsEachRequestOnceInTheFormThatWarmReads) {
  const fs::path file = root() / "shapes.txt";
  overwrite(file, "# typed by hand");
  set("QRJIT_RECORD", file.string());
  for (int process = 0; process < 2; ++process) {
    const Device device = open_device();
    const Plan plain(device, kSmall);
    const Plan again(device, kSmall);
    const Plan padded(device, {.batch = 3, .m = 5, .n = 4, .input = {Order::kRowMajor, 8}},
                      {.portable = true});
  }
  EXPECT_EQ(contents(file), "# typed by hand\n3x5x4\n3x5x4 in=row,8,40 portable=1\n");
}

TEST_F(PlanTest, BadSettingsAreNamed) {
  for (const char* name : {"QRJIT_DEVICE", "QRJIT_NO_COMPILE", "QRJIT_CACHE_MAX_SIZE", "QRJIT_SIM_SMS"}) {
    set("QRJIT_DEVICE", "sim");
    set(name, "perhaps");
    EXPECT_THAT([] { Device(); }, is_refused(name));
    set(name, std::nullopt);
  }
}

TEST_F(PlanTest, TheSimulatorModelsTheGpuAskedForAndTakesHostMemory) {
  set("QRJIT_SIM_ARCH", "sm_86");
  set("QRJIT_SIM_SMS", "3");
  const Device device(DeviceKind::kSimulator);
  EXPECT_EQ(device.gpu().arch(), "sm_86");
  EXPECT_EQ(device.gpu().sm_count, 3);

  const Plan plan(device, {.m = 2, .n = 1});
  const Buffer workspace(device, plan.workspace_bytes());
  const std::vector<float> a = {3, 4};
  std::vector<float> h(2);
  float tau = 0;
  plan.execute({a.data(), h.data(), &tau, workspace.data(), workspace.size()});
  EXPECT_THAT(h, testing::ElementsAre(testing::FloatEq(-5), testing::FloatEq(0.5)));
  EXPECT_FLOAT_EQ(tau, 1.6F);
  const Buffer too_short(device, 4);
  EXPECT_THAT(
      [&] {
        plan.execute({a.data(), too_short.data(), &tau, workspace.data(), workspace.size()});
      },
      is_refused("the output spans 8 bytes, but its allocation has only 4"));
}

TEST_F(PlanTest, TheCApiReportsFailuresByStatusAndMessage) {
  qrjit_device* device = nullptr;
  EXPECT_EQ(qrjit_device_open(&device, 9, QRJIT_CURRENT_GPU), QRJIT_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(qrjit_device_open(&device, QRJIT_DEVICE_SIMULATOR, QRJIT_CURRENT_GPU), QRJIT_SUCCESS);
  const auto expect_refusal = [](qrjit_status status, const std::string& cause) {
    EXPECT_EQ(status, QRJIT_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(qrjit_last_error(), testing::HasSubstr(cause));
  };
  qrjit_plan* plan = nullptr;
  qrjit_problem problem = {};
  expect_refusal(qrjit_plan_create(&plan, device, nullptr, nullptr), "'problem' is null");
  expect_refusal(qrjit_plan_create(&plan, device, &problem, nullptr), "struct_size of 0");
  problem = QRJIT_PROBLEM_INIT;
  problem.m = -3;
  expect_refusal(qrjit_plan_create(&plan, device, &problem, nullptr), "rows is -3");
  problem.m = problem.n = 3;
  ASSERT_EQ(qrjit_plan_create(&plan, device, &problem, nullptr), QRJIT_SUCCESS);
  void* memory = nullptr;
  EXPECT_EQ(qrjit_device_allocate(device, SIZE_MAX, &memory), QRJIT_ERROR_OUT_OF_MEMORY);
  qrjit_device_close(device);

  const char* config = nullptr;
  ASSERT_EQ(qrjit_plan_config(plan, &config), QRJIT_SUCCESS);
  EXPECT_EQ(config, describe_plan(find_gpu("H100"), parse_shape("1x3")).config);
  qrjit_arguments arguments = QRJIT_ARGUMENTS_INIT;
  arguments.workspace_bytes = SIZE_MAX;
  expect_refusal(qrjit_plan_execute(plan, &arguments, nullptr), "the input pointer is null");
  qrjit_plan_destroy(plan);
}

// Two of the struct as a program with shorter headers lays them out, and then bytes that are not its own.
template <class T>
std::array<T, 2> shortened(std::array<T, 2> items, size_t size) {
  std::array<T, 2> packed{};
  std::memset(packed.data(), 0x5A, sizeof(packed));
  for (size_t i = 0; i < items.size(); ++i) {
    items[i].struct_size = size;
    std::memcpy(reinterpret_cast<std::byte*>(packed.data()) + i * size, &items[i], size);
  }
  return packed;
}

TEST_F(PlanTest, TheCApiTakesTheFirstReleasesStructs) {
  qrjit_device* device = nullptr;
  ASSERT_EQ(qrjit_device_open(&device, QRJIT_DEVICE_SIMULATOR, QRJIT_CURRENT_GPU), QRJIT_SUCCESS);
  qrjit_problem problem = QRJIT_PROBLEM_INIT;
  problem.m = 2;
  problem.n = 1;
  qrjit_list_plan* plan = nullptr;
  ASSERT_EQ(
      qrjit_list_plan_create(&plan, device, shortened(std::array{problem, problem}, 168).data(), 2, nullptr),
      QRJIT_SUCCESS)
      << qrjit_last_error();

  const std::array<float, 4> a = {3, 4, 5, 12};
  std::array<float, 4> h{};
  std::array<float, 2> tau{};
  std::array<qrjit_arguments, 2> items{};
  for (size_t i = 0; i < items.size(); ++i)
    items[i] = {.input = &a[2 * i], .output = &h[2 * i], .tau = &tau[i]};
  size_t bytes = 0;
  void* workspace = nullptr;
  ASSERT_EQ(qrjit_list_plan_workspace_bytes(plan, &bytes), QRJIT_SUCCESS);
  ASSERT_EQ(qrjit_device_allocate(device, bytes, &workspace), QRJIT_SUCCESS);
  EXPECT_EQ(qrjit_list_plan_execute(plan, shortened(items, 72).data(), 2, workspace, bytes, nullptr),
            QRJIT_SUCCESS)
      << qrjit_last_error();
  EXPECT_FLOAT_EQ(h[0], -5);
  EXPECT_FLOAT_EQ(h[2], -13);
  qrjit_device_free(device, workspace);
  qrjit_list_plan_destroy(plan);
  qrjit_device_close(device);
}

}  // namespace
}  // namespace qrjit::test
