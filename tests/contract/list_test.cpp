// Lists of separately allocated problems.
#include <gmock/gmock.h>

#include <utility>

#include "qrjit/qrjit.h"
#include "tests/contract/job.h"
#include "tests/runtime/support.h"

namespace qrjit::contract {
namespace {

using test::is_refused;

// Each item has its own input and its own alignment.
struct List {
  explicit List(const std::vector<std::pair<int, std::string>>& kinds) {
    for (int copy = 0; copy < std::ranges::max(kinds).first; ++copy) {
      for (const auto& [count, text] : kinds) {
        if (copy >= count) continue;
        problems.push_back(parse_request(text).problem);
        jobs.emplace_back(problems.back(), InputSpec{.seed = jobs.size()}, copy % 4);
        items.push_back(jobs.back().upload(stream));
      }
    }
  }

  void expect_right() {
    for (Job& job : jobs) {
      job.download(stream);
      EXPECT_EQ(job.failure(), "") << format_request({job.problem()});
    }
  }

  void run_and_check() {
    const ListPlan plan(device(), problems);
    const Workspace workspace(plan.workspace_bytes(), stream);
    plan.execute(items, workspace.data(), plan.workspace_bytes(), stream.handle());
    expect_right();
  }

  Stream stream{device()};
  std::vector<Problem> problems;
  std::vector<Job> jobs;
  std::vector<Arguments> items;
};

TEST(List, TakesMixedShapesAndOperations) {
  List({{70, "1x8 op=qr"},
        {3, "1x70x36 op=qr positive=1"},
        {2, "1x40"},
        {1, "1x70 op=qr"},
        {2, "9x8 op=qr"},
        {2, "1x0x4 op=qr"},
        {2, "1x8x3 op=lstsq"},
        {2, "1x9x7 op=ormqr k=5 type=f64"},
        {2, "1x5x0 op=qr mode=complete"}})
      .run_and_check();
}

TEST(List, TakesAFewLongRowsOrColumns) {
  List({{40, "1x200x2"},
        {40, "1x200x3 op=qr"},
        {40, "1x200x2 op=qr mode=r"},
        {40, "1x3x90"},
        {40, "1x2x90 op=qr"}})
      .run_and_check();
}

TEST(List, SomeItemsMayHaveNoStatus) {
  List list({{3, "1x8x3 op=lstsq"}});
  for (const int item : {0, 2})
    device().fill(std::exchange(list.items[item].status, nullptr), 0, 4, list.stream.handle());
  list.run_and_check();
}

TEST(List, MayBeEmpty) {
  const ListPlan plan(device(), {});
  EXPECT_EQ(plan.workspace_bytes(), 0);
  plan.execute({}, nullptr, 0);
}

TEST(List, ARefusalNamesTheItemAndWritesNothing) {
  EXPECT_THAT(
      [] {
        ListPlan(device(), {{.m = 2, .n = 2}, {.m = -1}});
      },
      is_refused("item 1 of the list: the number of rows"));

  List list({{3, "1x8 op=qr"}});
  const ListPlan plan(device(), list.problems);
  const Workspace workspace(plan.workspace_bytes(), list.stream);
  const auto spoiled = [&](const auto& spoil) {
    return [&, spoil] {
      std::vector<Arguments> items = list.items;
      spoil(items);
      plan.execute(items, workspace.data(), plan.workspace_bytes(), list.stream.handle());
    };
  };
  EXPECT_THAT(spoiled([](auto& items) { items.pop_back(); }), is_refused("has 2 items, and its plan 3"));
  EXPECT_THAT(spoiled([](auto& items) { items[2].r = nullptr; }),
              is_refused("item 2 of the list: the R factor"));
  EXPECT_THAT(spoiled([](auto& items) { items[2].input = items[0].output; }),
              is_refused("the input of item 2"));
  EXPECT_THAT(spoiled([&](auto& items) { items[1].r = workspace.data(); }), is_refused("the workspace"));
  EXPECT_THAT([&] { plan.execute(list.items, workspace.data(), 1); },
              is_refused("the workspace has 1 bytes"));
  list.jobs[0].download(list.stream);
  EXPECT_TRUE(list.jobs[0].same_results(Job(list.problems[0])));

  spoiled([](auto& items) { items[2].input = items[0].input; })();
  list.jobs[0].download(list.stream);
  EXPECT_EQ(list.jobs[0].failure(), "");
}

TEST(List, WorksFromC) {
  List list({{2, "1x9x7 op=ormqr k=5 side=right transpose=1"},
             {2, "1x8x3 op=lstsq"},
             {1, "3x21x5 op=qr mode=complete positive=1"}});
  std::vector<qrjit_problem> problems;
  std::vector<qrjit_arguments> items;
  for (size_t i = 0; i < list.items.size(); ++i) {
    const Problem& given = list.problems[i];
    qrjit_problem problem = QRJIT_PROBLEM_INIT;
    problem.operation = std::array{QRJIT_ORMQR, QRJIT_LEAST_SQUARES, QRJIT_QR}[i % 3];
    problem.batch = given.batch;
    problem.m = given.m;
    problem.n = given.n;
    if (problem.operation == QRJIT_ORMQR) {
      problem.k = 5;
      problem.side = QRJIT_RIGHT;
      problem.transpose = 1;
    } else if (problem.operation == QRJIT_QR) {
      problem.mode = QRJIT_QR_COMPLETE;
      problem.positive = 1;
    }
    problems.push_back(problem);
    const Arguments& item = list.items[i];
    items.push_back({sizeof(qrjit_arguments), item.input, item.output, item.tau, nullptr, 0, item.operand,
                     item.r, item.status});
  }
  qrjit_device* opened = nullptr;
  qrjit_list_plan* plan = nullptr;
  size_t bytes = 0;
  ASSERT_EQ(qrjit_device_open(&opened, static_cast<int32_t>(device().kind()), QRJIT_CURRENT_GPU),
            QRJIT_SUCCESS);
  EXPECT_EQ(qrjit_list_plan_create(&plan, opened, nullptr, 1, nullptr), QRJIT_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(qrjit_list_plan_create(&plan, opened, problems.data(), problems.size(), nullptr), QRJIT_SUCCESS);
  ASSERT_EQ(qrjit_list_plan_workspace_bytes(plan, &bytes), QRJIT_SUCCESS);
  const Workspace workspace(bytes, list.stream);
  EXPECT_EQ(qrjit_list_plan_execute(plan, items.data(), items.size(), workspace.data(), bytes,
                                    list.stream.handle()),
            QRJIT_SUCCESS)
      << qrjit_last_error();
  list.expect_right();
  qrjit_list_plan_destroy(plan);
  qrjit_device_close(opened);
}

TEST(List, OfLargeMatrices) {
  if (!on_gpu()) GTEST_SKIP() << "needs a GPU, and QRJIT_DEVICE=cuda";
  List({{9, "1x768 op=qr"}, {2, "1x2304 op=qr"}, {2, "1x30000x64 op=qr"}, {2, "1x400000x9 op=qr"}})
      .run_and_check();
}

}  // namespace
}  // namespace qrjit::contract
