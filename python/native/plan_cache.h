// The devices and plans of a Python process, under every back end. It never calls Python, so it may be used
// without the GIL, and from XLA's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include "qrjit/cache.hpp"

namespace qrjit::python {

// Stands in place of a GPU's ordinal for host memory, which the simulator serves.
inline constexpr int kHost = -1;

// Lets a warm path find its plan again without a look-up. It does not keep the plan.
struct PlanTicket {
  // Null once the plan has been retired, and while the thread is in another context.
  std::shared_ptr<const Plan> redeem() const;

  std::weak_ptr<const Plan> plan;
  int ordinal = kHost;
  uint64_t context = 0;
};

struct KeptPlan : Plan {
  PlanTicket ticket;
};

// Each CUDA context has its own plans. They are used, and destroyed, only by a call that would run in that
// context, because the application may have destroyed any other.
//
// A plan's kernels are unloaded with it, so it has to outlive its work. One that is retired therefore waits
// until `capacity` more have followed it, and one that a CUDA graph may replay stays for good.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // The one that the back ends share. It is never destroyed, as XLA's threads may outlive the interpreter.
  static PlanCache& shared();

  Device device(int ordinal);

  // Fills in the pin and the range, where the request names none.
  PlanRequest completed(PlanRequest request) const;

  // Takes the request as it is. With `captured`, the plan stays for good.
  KeptPlan get(int ordinal, const PlanRequest& request, bool captured);
  ListPlan get_list(int ordinal, const std::vector<Problem>& problems, bool captured);

  // For the problem's sizes, type, operation and pivoting, and unless `any_order` for its input's order. An
  // empty `config` leaves the choice to the planner again.
  void pin(const Problem& problem, bool any_order, const std::string& config);
  Range exchange_range(Range range);

  // Makes later calls plan afresh.
  void retire_all();

  size_t plans_held() const;

 private:
  using AnyPlan = std::variant<Plan, ListPlan>;
  using PinKey = std::tuple<int64_t, int64_t, int64_t, Scalar, Operation, bool, Order>;

  struct Key {
    std::vector<Problem> problems;
    bool listed = false;
    std::string config;
    Range range = Range::kDefault;
    int panel_width = 0;
    bool portable = false;

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  struct Entry {
    std::shared_ptr<const AnyPlan> plan;
    bool captured = false;
  };
  struct ContextPlans {
    void retire_oldest();

    Device device;
    uint64_t number = 0;
    std::unordered_map<Key, Entry, KeyHash> current;
    std::deque<const Key*> by_age;
    std::deque<AnyPlan> retired;
    std::vector<AnyPlan> captured;
  };

  ContextPlans& context(int ordinal);
  std::shared_ptr<const AnyPlan> find_or_make(ContextPlans& plans, const Key& key, bool captured);

  const size_t capacity_;
  mutable std::mutex mutex_;  // Never held across a call to the library.
  std::map<uint64_t, ContextPlans> contexts_;
  std::map<PinKey, std::string> pins_;
  Range range_ = Range::kDefault;
};

}  // namespace qrjit::python
