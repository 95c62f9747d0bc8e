// The Python package's plan cache, against the mock driver.
#include "python/native/plan_cache.h"

#include "tests/runtime/mock_driver/mock_driver.h"
#include "tests/runtime/support.h"

namespace qrjit::test {
namespace {

using mock_driver::state;
using python::KeptPlan;

class PlanCacheTest : public Sandbox {
 protected:
  static constexpr size_t kCapacity = 2;

  PlanCacheTest() {
    state() = {};
    mock_driver::set_context(nullptr);
  }

  KeptPlan get(int64_t batch, bool captured = false, int ordinal = 0) {
    return cache_.get(ordinal, {{.batch = batch, .m = 2, .n = 2}, {.config = "registers:panel_width=2"}},
                      captured);
  }
  // Copies of a plan share their state.
  static bool same(const Plan& one, const Plan& other) { return &one.info() == &other.info(); }

  python::PlanCache cache_{kCapacity};
};

TEST_F(PlanCacheTest, EachContextHasItsOwnPlans) {
  const KeptPlan primary = get(1);
  cache_.device(0).make_current();
  EXPECT_TRUE(same(get(1), primary)) << "a thread with no context uses the primary one";

  mock_driver::set_context(mock_driver::create_context(0));
  EXPECT_EQ(primary.ticket.redeem(), nullptr);
  const KeptPlan own = get(1);
  EXPECT_FALSE(same(own, primary));
  EXPECT_EQ(state().live_modules, 2);

  mock_driver::set_context(mock_driver::create_context(1));
  EXPECT_TRUE(same(get(1), primary)) << "a context on another GPU does not count";
  EXPECT_NE(primary.ticket.redeem(), nullptr);
  EXPECT_EQ(own.ticket.redeem(), nullptr);
}

TEST_F(PlanCacheTest, LeavesADestroyedContextAloneThoughItsHandleReturns) {
  void* context = mock_driver::create_context(0);
  mock_driver::set_context(context);
  const python::PlanTicket ticket = get(1).ticket;
  mock_driver::recreate_context(context);
  EXPECT_EQ(ticket.redeem(), nullptr);

  cache_.retire_all();
  for (int64_t batch = 1; batch < 10; ++batch) get(batch);
  EXPECT_EQ(state().live_modules, 2);
  EXPECT_EQ(cache_.plans_held(), 1 + 2 * kCapacity);
}

TEST_F(PlanCacheTest, OldPlansWaitAndThenGoUnlessAGraphHasThem) {
  get(1, true);
  const python::PlanTicket ticket = get(2).ticket;
  get(3);
  EXPECT_NE(ticket.redeem(), nullptr);
  get(4);
  EXPECT_EQ(ticket.redeem(), nullptr);
  EXPECT_EQ(cache_.plans_held(), 4);
  for (int64_t batch = 5; batch < 50; ++batch) get(batch);
  EXPECT_EQ(cache_.plans_held(), 1 + 2 * kCapacity);
}

TEST_F(PlanCacheTest, NamesAMissingGpu) {
  EXPECT_THAT([&] { get(1, false, 2); }, fails(ErrorCode::kUnavailable, "no GPU 2"));
}

}  // namespace
}  // namespace qrjit::test
