#include "python/native/plan_cache.h"

#include <pthread.h>

#include <cstdlib>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/device/cuda/current_context.h"

namespace qrjit::python {
namespace {

constexpr size_t kSharedCapacity = 1024;

uint64_t context_number(int ordinal) {
  return ordinal == kHost ? std::numeric_limits<uint64_t>::max() : runtime::context_number(ordinal);
}

Device open_device(int ordinal) {
  if (ordinal != kHost) return Device(DeviceKind::kCuda, ordinal);
  const char* selected = std::getenv("QRJIT_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  if (selected == nullptr || std::string_view(selected) != "sim") {
    throw Error(ErrorCode::kInvalidArgument,
                "qrjit runs on NVIDIA GPUs, but this array is in host memory. Move it to a GPU, or set "
                "QRJIT_DEVICE=sim to run the kernels on the (slow) simulator.");
  }
  return Device(DeviceKind::kSimulator);
}

auto pin_key(const Problem& problem, Order order) {
  return std::tuple(problem.batch, problem.m, problem.n, problem.scalar, problem.operation, problem.pivoting,
                    order);
}

}  // namespace

std::shared_ptr<const Plan> PlanTicket::redeem() const {
  return context_number(ordinal) == context ? plan.lock() : nullptr;
}

PlanCache& PlanCache::shared() {
  static PlanCache* const cache = [] {
    const auto unlock = [] { shared().mutex_.unlock(); };
    pthread_atfork([] { shared().mutex_.lock(); }, unlock, unlock);
    return new PlanCache(kSharedCapacity);
  }();
  return *cache;
}

Device PlanCache::device(int ordinal) { return context(ordinal).device; }

PlanRequest PlanCache::completed(PlanRequest request) const {
  const std::lock_guard lock(mutex_);
  PlanOptions& options = request.options;
  if (options.range == Range::kDefault) options.range = range_;
  const auto pinned = pins_.find(pin_key(request.problem, request.problem.input.order));
  if (pinned != pins_.end() && options.config.empty() && !request.listed) options.config = pinned->second;
  return request;
}

KeptPlan PlanCache::get(int ordinal, const PlanRequest& request, bool captured) {
  ContextPlans& plans = context(ordinal);
  const PlanOptions& options = request.options;
  const std::shared_ptr<const AnyPlan> kept = find_or_make(
      plans, {{request.problem}, false, options.config, options.range, options.panel_width, options.portable},
      captured);
  const Plan& plan = std::get<Plan>(*kept);
  return {plan, {std::shared_ptr<const Plan>(kept, &plan), ordinal, plans.number}};
}

ListPlan PlanCache::get_list(int ordinal, const std::vector<Problem>& problems, bool captured) {
  const Key key{.problems = problems, .listed = true, .range = completed({.listed = true}).options.range};
  return std::get<ListPlan>(*find_or_make(context(ordinal), key, captured));
}

void PlanCache::pin(const Problem& problem, bool any_order, const std::string& config) {
  {
    const std::lock_guard lock(mutex_);
    for (const Order order : {Order::kRowMajor, Order::kColumnMajor}) {
      if (!any_order && order != problem.input.order) continue;
      pins_.erase(pin_key(problem, order));
      if (!config.empty()) pins_.emplace(pin_key(problem, order), config);
    }
  }
  retire_all();
}

Range PlanCache::exchange_range(Range range) {
  {
    const std::lock_guard lock(mutex_);
    std::swap(range, range_);
  }
  retire_all();
  return range;
}

void PlanCache::retire_all() {
  const std::lock_guard lock(mutex_);
  for (auto& [number, plans] : contexts_) {
    while (!plans.by_age.empty()) plans.retire_oldest();
  }
}

size_t PlanCache::plans_held() const {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (const auto& [number, plans] : contexts_) {
    count += plans.current.size() + plans.retired.size() + plans.captured.size();
  }
  return count;
}

size_t PlanCache::KeyHash::operator()(const Key& key) const {
  size_t hash = 0;
  for (const Problem& problem : key.problems) {
    for (const int64_t word : {problem.batch, problem.m, problem.n, problem.k, problem.input.ld,
                               problem.input.batch_stride, static_cast<int64_t>(problem.operation)}) {
      hash = hash * 1000003 + static_cast<size_t>(word);
    }
  }
  return hash;
}

void PlanCache::ContextPlans::retire_oldest() {
  const auto node = current.extract(*by_age.front());
  by_age.pop_front();
  if (node.mapped().captured) {
    captured.push_back(*node.mapped().plan);
  } else {
    retired.push_back(*node.mapped().plan);
  }
}

PlanCache::ContextPlans& PlanCache::context(int ordinal) {
  {
    const uint64_t number = context_number(ordinal);
    const std::lock_guard lock(mutex_);
    if (const auto found = contexts_.find(number); found != contexts_.end()) return found->second;
  }
  const Device opened = open_device(ordinal);
  const uint64_t number = context_number(ordinal);
  if (number == 0) throw Error(ErrorCode::kDevice, "the thread's CUDA context has been destroyed");
  const std::lock_guard lock(mutex_);
  return contexts_.try_emplace(number, ContextPlans{opened, number}).first->second;
}

std::shared_ptr<const PlanCache::AnyPlan> PlanCache::find_or_make(ContextPlans& plans, const Key& key,
                                                                  bool captured) {
  const auto hand_out = [captured](Entry& entry) {
    entry.captured |= captured;
    return entry.plan;
  };
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = plans.current.find(key); found != plans.current.end()) {
      return hand_out(found->second);
    }
  }
  // Outside the lock, so that threads compile side by side.
  const PlanOptions options{key.panel_width, key.config, key.portable, key.range};
  const auto made =
      std::make_shared<const AnyPlan>(key.listed ? AnyPlan(ListPlan(plans.device, key.problems, options))
                                                 : AnyPlan(Plan(plans.device, key.problems[0], options)));

  std::vector<AnyPlan> dropped;  // Unloading may wait for the GPU, so it happens after the lock is released.
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = plans.current.try_emplace(key, Entry{made});
  if (is_new) plans.by_age.push_back(&place->first);
  if (plans.by_age.size() > capacity_) plans.retire_oldest();
  for (; plans.retired.size() > capacity_; plans.retired.pop_front()) {
    dropped.push_back(std::move(plans.retired.front()));
  }
  return hand_out(place->second);
}

}  // namespace qrjit::python
