// The accuracy contract at awkward and extreme sizes, strides and alignments.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <memory>
#include <set>

#include "runtime/planning/config_text.h"
#include "tests/contract/hard_inputs.h"
#include "tests/contract/subjects.h"

namespace qrjit::contract {
namespace {

std::vector<PlanRequest> default_plans(const std::vector<std::string>& shapes) {
  std::vector<PlanRequest> requests;
  for (const std::string& shape : shapes) requests.push_back({parse_shape(shape)});
  return requests;
}

void expect_contract_on_a_mix(const Plan& plan, const Placement& placement = {}) {
  expect_contract(plan,
                  {family_input(plan.problem(), {Family::kDense, 2}),
                   family_input(plan.problem(), {Family::kNearRankDeficient})},
                  placement);
}

// For each template, the smallest subject that has more than one panel of 32 columns if any has.
std::vector<PlanRequest> one_subject_of_each_template() {
  std::map<std::string, PlanRequest> chosen;
  for (const PlanRequest& request : subjects()) {
    const auto [entry, is_new] = chosen.emplace(runtime::parse_config(request.options.config).name, request);
    const auto blocked = [](const Problem& problem) { return std::min(problem.m, problem.n) > 32; };
    if (!blocked(entry->second.problem) && blocked(request.problem)) entry->second = request;
  }
  std::vector<PlanRequest> requests;
  for (const auto& [name, request] : chosen) requests.push_back({request.problem, {.config = name}});
  return requests;
}

TEST(Sizes, AroundTheEdgesOfTiles) {
  std::vector<std::string> shapes = {"2x1", "2x2", "2x31", "2x33", "2x100", "2x1x40", "2x200x1"};
  if (on_gpu()) shapes.insert(shapes.end(), {"2x511", "2x513", "2x1000", "2x3x5000"});
  for_each_plan(default_plans(shapes), [](const Plan& plan, size_t) { expect_contract_on_a_mix(plan); });
}

TEST(Sizes, BothOrdersInAndOutOfPlaceAlignedOnlyToTheElement) {
  std::vector<PlanRequest> requests;
  for (PlanRequest request : one_subject_of_each_template()) {
    for (const Order order : {Order::kRowMajor, Order::kColumnMajor}) {
      Problem& problem = request.problem;
      problem.input = problem.output = {order, (std::max(problem.m, problem.n) + 4) / 4 * 4};
      if (std::max(problem.m, problem.n) > 1000) problem.input = problem.output = {order};
      requests.push_back(request);
    }
  }
  for_each_plan(requests, [](const Plan& plan, size_t) {
    for (const Placement& placement : {Placement{1, 0, 0}, {0, 1, 1}, {0, 0, 0, true}, {0, 3, 1, true}}) {
      expect_contract_on_a_mix(plan, placement);
    }
  });
}

TEST(Sizes, PeeledColumnsInEveryKindOfTeamInAndOutOfPlace) {
  std::vector<PlanRequest> requests;
  for (const char* line : {"3x17 config=strip:peel=1", "2x65 config=strip:panel_width=32,peel=1,warps=2",
                           "2x34x75 config=strip:peel=2", "2x35x34 config=strip:peel=2 type=f64",
                           "1x270x67 config=strip:panel_width=32,peel=3,team=2,warps=4",
                           "1x270x36 config=strip:panel_width=16,peel=4,team=2,warps=4 portable=1"}) {
    for (const Order order : {Order::kRowMajor, Order::kColumnMajor}) {
      Problem& problem = requests.emplace_back(parse_request(line)).problem;
      problem.input = problem.output = {order};
    }
  }
  for_each_plan(requests, [](const Plan& plan, size_t) {
    EXPECT_THAT(plan.info().kernels, testing::Contains(testing::HasSubstr("_peel")));
    for (const Placement& placement : {Placement{}, {0, 3, 1, true}})
      expect_contract_on_a_mix(plan, placement);
  });
}

TEST(Sizes, ALongBatchFetchesItsStripsEarly) {
  const PlanOptions options{.config = "strip:depth=1,panel_width=16,team=1,warps=8"};
  const auto early = testing::Contains(testing::HasSubstr("_early"));
  EXPECT_THAT(Plan(device(), parse_shape("1x70x24"), options).info().kernels, testing::Not(early));
  const Plan plan(device(), parse_shape("500x70x24"), options);
  EXPECT_THAT(plan.info().kernels, early);
  expect_contract(plan, {family_input(plan.problem(), {Family::kMixed, 2})});
}

TEST(Sizes, SingleStripsAreCountedOnlyBeyondTheFirstRound) {
  std::vector<PlanRequest> requests;
  for (const char* line : {"2x70x9 config=strip:team=1,warps=8", "700x70x9 config=strip:team=1,warps=8",
                           "2x260x3 config=strip:team=2,warps=4", "700x260x3 config=strip:team=2,warps=4"}) {
    requests.push_back(parse_request(line));
  }
  for_each_plan(requests, [](const Plan& plan, size_t) {
    const bool has_mailboxes_in_memory = device().gpu().compute_capability != 90 && plan.problem().m > 256;
    EXPECT_EQ(plan.workspace_bytes() > 0, plan.problem().batch > 2 || has_mailboxes_in_memory);
    expect_contract(plan, {family_input(plan.problem(), {Family::kMixed, 2})});
  });
}

TEST(Sizes, MoreThan65535Matrices) {
  std::vector<std::string> shapes = {"70001x2"};
  if (on_gpu()) shapes.insert(shapes.end(), {"70001x17", "66000x34"});
  for_each_plan(default_plans(shapes), [](const Plan& plan, size_t) { expect_contract_on_a_mix(plan); });
}

// On the simulator only the pages that are touched take up memory.
std::shared_ptr<void> sparse_memory(size_t bytes) {
  if (on_gpu()) {
    const Buffer buffer(device(), bytes);
    return {buffer.data(), [buffer](void*) {}};
  }
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return {pages, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

// Factors two matrices in place, where `layout` spreads them, a line at a time.
void expect_contract_when_spread(PlanRequest request, const Layout& layout, float* spread) {
  Problem packed = request.problem;
  packed.input = packed.output = {layout.order};
  request.problem.input = request.problem.output = layout;
  SCOPED_TRACE(format_request(request));
  const Plan plan(device(), request.problem, request.options);
  const int64_t length = layout.order == Order::kRowMajor ? packed.n : packed.m;
  const int64_t lines = packed.m * packed.n / length;
  const auto line_at = [&](int64_t line) {
    return spread + line / lines * layout.batch_stride + line % lines * layout.ld;
  };

  std::vector<float> a(2 * lines * length);
  std::vector<float> h(a.size());
  std::vector<float> tau(2 * std::min(lines, length));
  generate_input(packed, {}, a.data());
  const Buffer scales(device(), sizeof(float) * tau.size());
  const Buffer workspace(device(), plan.workspace_bytes());
  for (int64_t line = 0; line < 2 * lines; ++line)
    device().copy(line_at(line), &a[line * length], sizeof(float) * length);
  plan.execute({spread, spread, scales.data(), workspace.data(), workspace.size()});
  for (int64_t line = 0; line < 2 * lines; ++line)
    device().copy(&h[line * length], line_at(line), sizeof(float) * length);
  device().copy(tau.data(), scales.data(), scales.size());
  device().synchronize();
  EXPECT_EQ(check_geqrf(packed, a.data(), h.data(), tau.data()).failure, "");
}

TEST(Sizes, StridesThatReachPast2To31Elements) {
  constexpr int64_t kReach = (int64_t{1} << 31) + (1 << 20);
  const std::shared_ptr<void> memory = sparse_memory(sizeof(float) * (kReach + (1 << 26)));
  for (PlanRequest request : one_subject_of_each_template()) {
    Problem& problem = request.problem;
    problem.batch = 2;
    problem.scalar = Scalar::kF32;
    for (const Layout& layout : {Layout{Order::kColumnMajor, problem.m, kReach},
                                 Layout{Order::kColumnMajor, kReach / (problem.n - 1), problem.m},
                                 Layout{Order::kRowMajor, kReach / (problem.m - 1), problem.n}}) {
      expect_contract_when_spread(request, layout, static_cast<float*>(memory.get()));
    }
  }
}

// Too large for the simulator, and for the harness's copies.
class Huge : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_gpu()) GTEST_SKIP() << "needs a GPU";
    if (device().free_bytes() < size_t{30} << 30) GTEST_SKIP() << "needs 30 GiB of GPU memory";
  }

  // The batch is `copies` copies of `piece`. The first copy's result is checked, and the results at both
  // ends and at each power of two must have the same bits.
  static void expect_contract_of(const Problem& piece, int64_t copies) {
    Problem whole = piece;
    whole.batch *= copies;
    SCOPED_TRACE(format_shape(whole));
    const Plan plan(device(), whole);
    const size_t bytes = sizeof(float) * piece.batch * piece.m * piece.n;
    const size_t tau_bytes = sizeof(float) * piece.batch * std::min(piece.m, piece.n);
    const Buffer input(device(), copies * bytes);
    const Buffer output(device(), copies * bytes);
    const Buffer scales(device(), copies * tau_bytes);
    const Buffer workspace(device(), plan.workspace_bytes());
    const auto at = [](const Buffer& buffer, size_t offset) {
      return static_cast<char*>(buffer.data()) + offset;
    };

    const Buffer a(device(), bytes, Memory::kPinnedHost);
    generate_input(piece, {Family::kDense, 2}, a.data());
    device().copy(input.data(), a.data(), bytes);
    for (int64_t copy = 1; copy < copies; ++copy) device().copy(at(input, copy * bytes), input.data(), bytes);
    device().fill(output.data(), 0xff, output.size());
    device().fill(scales.data(), 0xff, scales.size());
    plan.execute({input.data(), output.data(), scales.data(), workspace.data(), workspace.size()});

    const auto result = [&](int64_t copy) {
      Buffer both(device(), bytes + tau_bytes, Memory::kPinnedHost);
      device().copy(both.data(), at(output, copy * bytes), bytes);
      device().copy(at(both, bytes), at(scales, copy * tau_bytes), tau_bytes);
      device().synchronize();
      return both;
    };
    const Buffer first = result(0);
    EXPECT_EQ(check_geqrf(piece, a.data(), first.data(), at(first, bytes), CheckDepth::kProbe).failure, "");
    std::set<int64_t> others = {copies - 1};
    for (size_t offset = size_t{1} << 31; offset < output.size(); offset *= 2) others.insert(offset / bytes);
    others.erase(0);
    for (const int64_t copy : others) {
      EXPECT_EQ(std::memcmp(result(copy).data(), first.data(), first.size()), 0) << "copy " << copy;
    }
  }
};

TEST_F(Huge, MoreThan2To31Elements) {
  expect_contract_of({.batch = 3001, .m = 32, .n = 32}, 720);
  expect_contract_of({.batch = 49, .m = 256, .n = 256}, 690);
}

TEST_F(Huge, OneMatrixOf16384) { expect_contract_of({.m = 16384, .n = 16384}, 1); }

TEST_F(Huge, MillionsOfRows) { expect_contract_of({.m = 3'000'001, .n = 9}, 1); }

}  // namespace
}  // namespace qrjit::contract
