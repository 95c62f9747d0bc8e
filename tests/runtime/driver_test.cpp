// The CUDA back end and the path from the cache to it, against the mock driver.
#include <malloc.h>

#include <atomic>
#include <set>
#include <thread>

#include "cache/file.h"
#include "runtime/planning/planner.h"
#include "runtime/planning/program.h"
#include "runtime/planning/session.h"
#include "tests/runtime/mock_driver/mock_driver.h"
#include "tests/runtime/support.h"

namespace {
std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> live_bytes = 0;
}  // namespace

// NOLINTBEGIN: replacing these lets the tests see every allocation of the library.
void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  void* pointer = std::malloc(bytes == 0 ? 1 : bytes);
  ++allocations;
  live_bytes += static_cast<int64_t>(malloc_usable_size(pointer));
  return pointer;
}
void* operator new(size_t bytes) {
  if (void* pointer = operator new(bytes, std::nothrow)) return pointer;
  throw std::bad_alloc();
}
void operator delete(void* pointer) noexcept {
  live_bytes -= static_cast<int64_t>(malloc_usable_size(pointer));
  std::free(pointer);
}
void operator delete(void* pointer, size_t) noexcept { operator delete(pointer); }
// NOLINTEND

namespace qrjit::test {
namespace {

using mock_driver::state;
using testing::HasSubstr;

class DriverTest : public Sandbox {
 protected:
  DriverTest() {
    state() = {};
    mock_driver::set_context(nullptr);
  }
  void TearDown() override { EXPECT_EQ(state().live_handles, 0); }

  static Device gpu(int ordinal = Device::kCurrent) { return Device(DeviceKind::kCuda, ordinal); }

  // What a new process would print on making a plan.
  std::string log_of_planning(const Problem& problem = kSmall) {
    set("QRJIT_LOG", "1");
    return standard_error_of([&] { const Plan plan(gpu(), problem); });
  }

  static codegen::KernelSource small_kernel(const Device& device) {
    return runtime::make_blueprint(device.gpu(), {kSmall}, nullptr).schedule.kernels.at(0);
  }
};

TEST_F(DriverTest, NamesAMissingOrUnsupportedGpu) {
  EXPECT_EQ(versions().driver, "12.4");
  EXPECT_EQ(state().calls, 0) << "asking for versions must not initialise CUDA";
  EXPECT_THAT([] { gpu(2); }, fails(ErrorCode::kUnavailable, "no GPU 2"));
  state().compute_capability = 75;
  EXPECT_THAT([] { gpu(); }, fails(ErrorCode::kUnavailable, "is sm_75, and qrjit needs sm_80"));
  state().gpu_count = 0;
  EXPECT_THAT([] { gpu(); }, fails(ErrorCode::kUnavailable, "no GPU"));
}

TEST_F(DriverTest, NamesLackOfMemory) {
  EXPECT_THAT([] { Buffer(gpu(), size_t{1} << 40); }, fails(ErrorCode::kOutOfMemory, "1099511627776 bytes"));
}

TEST_F(DriverTest, ComplexPivotedAndWideProblemsHaveDefaultPlans) {
  for (const char* text : {"3x5x4 type=c64", "3x5x4 pivoting=1", "3x4x5 op=lstsq"})
    EXPECT_EQ(Plan(gpu(), parse_request(text).problem).info().source, PlanSource::kRule) << text;
}

TEST_F(DriverTest, LaunchesWhatTheScheduleSays) {
  using Kind = templates::Argument::Kind;
  const Device device = gpu();
  codegen::KernelSource source = small_kernel(device);
  source.smem_bytes = 200'000;
  const templates::Schedule schedule{.kernels = {source},
                                     .launches = {{0, 7, {{Kind::kInput, 4}}},
                                                  {0, 8, {{Kind::kWorkspace, 256}}, true},
                                                  {0, 9, {{Kind::kInteger, 42}}, false, true}},
                                     .workspace_bytes = 512,
                                     .zeroed_bytes = 64};
  const runtime::Program program(*device.session().backend, runtime::resolve(kSmall), schedule,
                                 {runtime::load_kernel(device, source)});
  const Buffer memory(device, 4096);
  auto* base = static_cast<char*>(memory.data());
  const auto address = reinterpret_cast<uint64_t>(base);
  const Stream stream(device);
  EXPECT_THAT(
      [&] {
        program.run({base, base + 1024, base + 2048, base + 3072, 511}, nullptr);
      },
      is_refused("has 511 bytes, and the plan needs 512"));
  EXPECT_THAT(
      [&] {
        program.run({base, base + 1024, base + 2048, base + 3076, 512}, nullptr);
      },
      is_refused("aligned to 256"));
  EXPECT_THAT(
      [&] {
        program.run({base, base + 1024, base + 2048, base + 768, 512}, nullptr);
      },
      is_refused("the output and the workspace overlap"));
  EXPECT_EQ(state().fills + state().launch_count, 0);

  program.run({base, base + 1024, base + 2048, base + 3072, 512}, stream.handle());
  const auto launch = [&](unsigned blocks, uint64_t argument, bool programmatic, bool cooperative) {
    return testing::FieldsAre(source.name, blocks, source.threads, 200'000, stream.handle(), 0, argument,
                              programmatic, cooperative);
  };
  EXPECT_THAT(state().launches,
              testing::ElementsAre(launch(7, address + 4, false, false),
                                   launch(8, address + 3328, true, false), launch(9, 42, false, true)));
  EXPECT_EQ(state().fills, 1);
}

TEST_F(DriverTest, AHundredThousandCallsNeitherAllocateNorSynchronise) {
  const Device device = gpu();
  const Plan plan(device, kSmall);
  const Call call(device, plan);
  state().records_launches = false;
  const int handles = state().live_handles;
  const int64_t before = allocations;
  for (int i = 0; i < 100'000; ++i) plan.execute(call.arguments());
  EXPECT_EQ(allocations - before, 0);
  EXPECT_EQ(state().launch_count, 100'000 * plan.info().launches);
  EXPECT_EQ(state().synchronizations, 0);
  EXPECT_EQ(state().live_handles, handles);
}

TEST_F(DriverTest, EachPlanRunsInItsOwnContextAndLeavesTheThreadsAlone) {
  void* own = mock_driver::create_context(1);
  mock_driver::set_context(own);
  const std::vector<Device> devices = {gpu(), gpu(0), gpu(1)};
  EXPECT_EQ(state().live_handles, 1) << "only GPU 0 needs its primary context";
  for (void* context : {own, mock_driver::create_context(0), static_cast<void*>(nullptr)}) {
    mock_driver::set_context(context);
    std::vector<int> ran_on;
    for (const Device& device : devices) {
      const Plan plan(device, kSmall);
      plan.execute(Call(device, plan).arguments());
      ran_on.push_back(state().launches.back().gpu);
      EXPECT_EQ(mock_driver::current_context(), context);
    }
    EXPECT_THAT(ran_on, testing::ElementsAre(1, 0, 1));
  }
}

TEST_F(DriverTest, APrimaryContextThatWasReleasedButIsStillCurrentIsTakenUpAgain) {
  gpu().make_current();
  ASSERT_EQ(state().live_handles, 0);
  ASSERT_NE(mock_driver::current_context(), nullptr);
  const Device device = gpu();
  const Plan plan(device, kSmall);
  plan.execute(Call(device, plan).arguments());
  EXPECT_EQ(state().launch_count, 1);
}

TEST_F(DriverTest, TheDriverSaysWhatClustersFitAPartOfAGpu) {
  EXPECT_EQ(gpu().gpu().max_cluster_size, 16);
  EXPECT_EQ(state().ptx_loaded, 0) << "a whole H100 is known";
  state().sm_count = 60;
  EXPECT_EQ(gpu().gpu().max_cluster_size, 16);
  state().largest_cluster = 10;
  EXPECT_EQ(gpu().gpu().max_cluster_size, 10);
}

TEST_F(DriverTest, PlansKeepWithinAGreenContext) {
  state().largest_cluster = 4;
  mock_driver::set_context(mock_driver::create_context(0, 16));
  const GpuInfo share = gpu().gpu();
  ASSERT_EQ(share.sm_count, 16);
  int cooperative = 0;
  for (const char* shape : {"3x600", "1x2048", "2x8192x512", "1x20000x64 config=strip"}) {
    const templates::Schedule schedule =
        runtime::make_blueprint(share, parse_request(shape), nullptr).schedule;
    for (const templates::Launch& launch : schedule.launches) {
      const codegen::KernelSource& kernel = schedule.kernels[launch.kernel];
      EXPECT_LE(kernel.cluster_size, 4) << shape;
      if (!launch.cooperative) continue;
      EXPECT_LE(launch.blocks, 16 * kernel.blocks_per_sm) << shape;
      ++cooperative;
    }
  }
  EXPECT_GT(cooperative, 0);
}

TEST_F(DriverTest, ThreadsShareOneCompilationAndOneModule) {
  const Device device = gpu();
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const Plan plan(device, kSmall);
      const Call call(device, plan);
      const Stream stream(device);
      for (int i = 0; i < 100; ++i) plan.execute(call.arguments(), stream.handle());
    });
  }
  threads.clear();
  const PlanInfo info = Plan(device, kSmall).info();
  EXPECT_EQ(state().cubins_loaded, info.kernels.size());
  EXPECT_EQ(state().launch_count, 800 * info.launches);
}

TEST_F(DriverTest, LoadingAndUnloadingDoNotSpoilACapture) {
  state().capturing = true;
  EXPECT_GT(Plan(gpu(), kSmall).info().launches, 0);
  EXPECT_EQ(state().live_modules, 0);
  EXPECT_FALSE(state().capture_spoiled);
}

TEST_F(DriverTest, AnyFailingCallLeavesTheLibraryUsableAndLeaksNothing) {
  const auto work = [](std::optional<Device>& device) {
    if (!device) device = gpu();
    const Plan plan(*device, kSmall);
    const Call call(*device, plan);
    const Buffer pinned(*device, call.input.size(), Memory::kPinnedHost);
    const Stream stream(*device);
    const Event event(*device);
    device->copy(call.input.data(), pinned.data(), pinned.size(), stream.handle());
    plan.execute(call.arguments(), stream.handle());
    event.record(stream.handle());
    event.block(nullptr);
    device->synchronize(stream.handle());
    EXPECT_EQ(event.microseconds_since(event), 250);
  };
  int reported = 0;
  for (int64_t failing = 0;; ++failing) {
    state() = {.failing_call = failing};
    std::optional<Device> device;
    try {
      work(device);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("CUDA_ERROR_MOCK"));
      EXPECT_THAT(error.code(), testing::AnyOf(ErrorCode::kDevice, ErrorCode::kUnavailable));
      ++reported;
      work(device);
    }
    device.reset();
    ASSERT_GT(state().launch_count, 0) << "call " << failing;
    ASSERT_EQ(state().live_handles, 0) << "call " << failing;
    ASSERT_EQ(mock_driver::current_context(), nullptr) << "call " << failing;
    if (state().calls <= failing) break;
  }
  EXPECT_GT(reported, 25);
}

TEST_F(DriverTest, MemoryStaysBoundedOverThousandsOfKernelsAndShapes) {
  const Device device = gpu();
  runtime::Session& session = device.session();
  codegen::KernelSource source = small_kernel(device);
  const std::shared_ptr<const runtime::LoadedKernel> held = session.kernels.get(source);
  const auto go_through = [&](int first, int last) {
    for (int i = first; i < last; ++i) {
      source.name = "kernel_" + std::to_string(i);  // Cached beforehand, to spare the compilations.
      session.store.put({session.compiler.key(source), "test", ".entry"});
      session.kernels.get(source);
      const Plan plan(device, {.batch = i + 1, .m = kSmall.m, .n = kSmall.n});
    }
  };
  go_through(0, 200);
  const int64_t before = live_bytes;
  go_through(200, 2000);
  EXPECT_LT(live_bytes - before, 16'000);
  EXPECT_LE(state().live_modules, runtime::KernelPool::kRecentKernels + 1);
  EXPECT_LT(state().cubins_loaded, 10) << "batch sizes share their kernels";
  EXPECT_EQ(session.kernels.get(small_kernel(device)), held);
}

TEST_F(DriverTest, ASecondProcessCompilesNothing) {
  EXPECT_THAT(log_of_planning(),
              testing::AllOf(HasSubstr("cache miss"), HasSubstr("assembled in"), HasSubstr("registers")));
  EXPECT_THAT(log_of_planning(), testing::AllOf(HasSubstr("cache hit"), testing::Not(HasSubstr("compiled"))));
}

TEST_F(DriverTest, NoCompileTurnsAMissIntoAnErrorAndAWarmedCopyHasNone) {
  set("QRJIT_NO_COMPILE", "1");
  EXPECT_THAT([] { Plan(gpu(), kSmall); }, fails(ErrorCode::kNotCached, "QRJIT_NO_COMPILE"));
  const std::vector<PlanRequest> requests = {{kSmall}, {kSmall, {.portable = true}}};
  const int64_t calls = state().calls;
  const WarmProgress first = warm_cache({find_gpu("sm_90a")}, requests);
  EXPECT_EQ(state().calls, calls) << "warming needs no driver";
  EXPECT_EQ(first.compiled, first.total);
  EXPECT_EQ(warm_cache({find_gpu("H100")}, requests).already_cached, first.total);

  fs::rename(cache(), root() / "moved");
  set("QRJIT_CACHE_DIR", (root() / "moved").string());
  for (const PlanRequest& request : requests) const Plan plan(gpu(), request.problem, request.options);
  EXPECT_EQ(state().cubins_loaded, first.total);
}

TEST_F(DriverTest, AListsGroupsShareLaunchesAndRunSideBySide) {
  const std::vector<Problem> problems = {{.m = 5, .n = 4}, {.m = 9, .n = 3}, {.m = 5, .n = 4}};
  set("QRJIT_RECORD", (root() / "shapes.txt").string());
  const Device device = gpu();
  const ListPlan plan(device, problems);
  const Buffer workspace(device, plan.workspace_bytes());
  std::vector<Call> calls;
  std::vector<Arguments> items;
  for (const Problem& problem : problems)
    items.push_back(calls.emplace_back(device, Plan(gpu(), problem)).arguments());
  const auto streams_of_launches = [&] {
    state().launches.clear();
    plan.execute(items, workspace.data(), workspace.size());
    std::multiset<void*> streams;
    for (const mock_driver::Launch& launch : state().launches) streams.insert(launch.stream);
    return streams;
  };
  const std::multiset<void*> streams = streams_of_launches();
  EXPECT_EQ(streams.size(), 3) << "one for each group, and one for the table";
  EXPECT_THAT(streams.count(nullptr), testing::AnyOf(1, 2));
  state().capturing = true;
  EXPECT_EQ(streams_of_launches().count(nullptr), 3) << "a stream that is in some capture is left alone";
  state().capturing = false;

  clear_cache();
  warm_cache({find_gpu("H100")}, parse_request_list(cache::read_file(root() / "shapes.txt").value_or("")));
  set("QRJIT_NO_COMPILE", "1");
  EXPECT_NO_THROW(ListPlan(gpu(), problems));
}

TEST_F(DriverTest, WarmingFailsIfTheKernelsCannotBeKept) {
  const auto warm = [] { warm_cache({find_gpu("H100")}, {{kSmall}}); };
  set("QRJIT_CACHE_MAX_SIZE", "1K");
  EXPECT_THAT(warm, fails(ErrorCode::kFile, "QRJIT_CACHE_MAX_SIZE"));
  overwrite(root() / "file", "");
  set("QRJIT_CACHE_DIR", (root() / "file").string());
  EXPECT_THAT(warm, fails(ErrorCode::kFile, (root() / "file").string()));
}

TEST_F(DriverTest, ADamagedOrRejectedEntryIsRebuilt) {
  log_of_planning();
  const std::string file = list_cache().at(0).file;
  fs::resize_file(file, 100);
  EXPECT_EQ(list_cache().back().state, EntryState::kDamaged);
  EXPECT_THAT(log_of_planning(), HasSubstr("compiled"));

  cache::Entry entry = cache::KernelStore::read(file).value();
  entry.image = "sound, but not for this driver";
  runtime::open_kernel_store({}).put(entry);
  EXPECT_THAT(log_of_planning(), testing::AllOf(HasSubstr("rebuilding it"), HasSubstr("compiled")));
  EXPECT_THAT(log_of_planning(), testing::Not(HasSubstr("compiled")));
}

TEST_F(DriverTest, ADriverOlderThanTheAssemblerGetsPtx) {
  state().rejects_cubins = true;
  EXPECT_THAT(log_of_planning(), HasSubstr("the driver compiles the PTX instead"));
  EXPECT_GT(state().ptx_loaded, 0);
}

TEST_F(DriverTest, AnUnknownNewGpuGetsPortablePtx) {
  state().compute_capability = 130;
  log_of_planning();
  EXPECT_EQ(state().cubins_loaded, 0);
  EXPECT_EQ(list_cache().at(0).target, "ptx/sm_80");
}

TEST_F(DriverTest, WithoutACacheFolderWorkGoesOnInMemoryAfterOneWarning) {
  overwrite(cache(), "a file is in the way");
  set("QRJIT_LOG", "1");
  const std::string log = standard_error_of([] {
    const Device device = gpu();
    for (const int64_t m : {5, 6, 5}) const Plan plan(device, {.batch = 3, .m = m, .n = 4});
  });
  EXPECT_EQ(occurrences(log, "warning"), 1);
  EXPECT_EQ(occurrences(log.substr(log.rfind("plan for")), "compiled"), 0);
}

// nvJitLink is loaded once for a process, so this needs a fresh one.
TEST_F(DriverTest, WithoutAnAssemblerHitsAreServedAndMissesGoToTheDriver) {
  constexpr const char* kWarmed = "QRJIT_TEST_WARMED_CACHE";
  if (const char* warmed = std::getenv(kWarmed)) {
    set("QRJIT_CACHE_DIR", warmed);
  } else {
    warm_cache({find_gpu("H100")}, {{kSmall}});
    set(kWarmed, cache().string());
  }
  set("QRJIT_NVJITLINK", (root() / "missing.so").string());
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto plan_twice = [&] {
    const bool hit =
        Plan(gpu(), kSmall).info().launches > 0 && state().cubins_loaded > 0 && state().ptx_loaded == 0;
    const bool miss = Plan(gpu(), {.m = 3, .n = 20}).info().launches > 0 && state().ptx_loaded > 0;
    fs::remove_all(root());
    _exit(hit && miss ? 0 : 1);
  };
  EXPECT_EXIT(plan_twice(), testing::ExitedWithCode(0), "QRJIT_NVJITLINK cannot be loaded.*missing.so");
}

}  // namespace
}  // namespace qrjit::test
