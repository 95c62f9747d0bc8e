// Warming, listing and pruning the kernel cache.
#include <mutex>
#include <set>

#include "qrjit/cache.hpp"
#include "runtime/base/errors.h"
#include "runtime/base/parallel.h"
#include "runtime/device/compiler.h"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/planning/planner.h"
#include "runtime/planning/problem.h"
#include "runtime/planning/rule.h"
#include "runtime/planning/size_classes.h"

namespace qrjit {
namespace {

struct WantedKernel {
  runtime::Compiler compiler;
  codegen::KernelSource source;
};

std::vector<WantedKernel> distinct_kernels(const runtime::Settings& settings, cache::KernelStore& store,
                                           const std::vector<GpuInfo>& gpus,
                                           const std::vector<PlanRequest>& requests) {
  const runtime::UserTuning tuning(settings);
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<WantedKernel> kernels;
  for (const GpuInfo& gpu : gpus) {
    const runtime::Compiler compiler(settings, store, gpu, DeviceKind::kCuda);
    for (const PlanRequest& request : requests) {
      runtime::Blueprint blueprint = runtime::make_blueprint(gpu, request, &tuning);
      for (codegen::KernelSource& source : blueprint.schedule.kernels) {
        const cache::Key key = compiler.key(source);
        if (seen.emplace(key.target, key.kernel).second) kernels.push_back({compiler, std::move(source)});
      }
    }
  }
  return kernels;
}

}  // namespace

std::vector<PlanRequest> requests_up_to(const GpuInfo& gpu, const PlanRequest& bounds) {
  if (!bounds.options.config.empty() || bounds.options.panel_width != 0)
    throw runtime::invalid_argument("a pinned plan is warmed by its shape, not up to a size");
  const templates::Gpu target = runtime::template_gpu(gpu, bounds.options.portable);
  const auto planned = [&](const Problem& problem) {
    return runtime::template_problem(runtime::resolve(problem), bounds.options.range);
  };
  std::vector<PlanRequest> requests;
  for (const Problem& corner : runtime::class_corners(bounds.problem))
    requests.push_back({corner, bounds.options, bounds.listed});
  const size_t corners = requests.size();
  std::set<std::pair<int64_t, int64_t>> sizes;
  for (const runtime::Rule::MeasuredShape& measured : runtime::shipped_rule().shapes) {
    PlanRequest request = bounds;
    request.problem.m = measured.shape.m;
    request.problem.n = measured.shape.n;
    if (request.problem.m > bounds.problem.m || request.problem.n > bounds.problem.n ||
        !sizes.emplace(request.problem.m, request.problem.n).second)
      continue;
    for (const int64_t batch : runtime::exact_batches(planned(request.problem), target)) {
      request.problem.batch = batch;
      requests.push_back(request);
    }
  }

  std::vector<std::vector<std::string>> kernels(requests.size());
  runtime::parallel_for(requests.size(), [&](size_t i) {
    const auto config =
        i < corners ? runtime::classed_config(planned(requests[i].problem), target) : std::nullopt;
    if (config) requests[i].options.config = runtime::format_config(*config);
    for (const codegen::KernelSource& source :
         runtime::make_blueprint(gpu, requests[i], nullptr).schedule.kernels)
      kernels[i].push_back(runtime::kernel_id(source));
  });

  std::set<std::string> seen;
  std::vector<PlanRequest> needed;
  for (size_t i = 0; i < requests.size(); ++i) {
    const size_t known = seen.size();
    seen.insert(kernels[i].begin(), kernels[i].end());
    if (seen.size() > known) needed.push_back(requests[i]);
  }
  return needed;
}

WarmProgress warm_cache(const std::vector<GpuInfo>& gpus, const std::vector<PlanRequest>& requests,
                        const std::function<void(const WarmProgress&)>& on_progress) try {
  runtime::Settings settings;
  settings.no_compile = false;  // An image that sets it for its users must still be able to warm itself.
  cache::KernelStore store = runtime::open_kernel_store(settings);
  const std::vector<WantedKernel> kernels = distinct_kernels(settings, store, gpus, requests);

  std::mutex mutex;
  WarmProgress progress{.total = static_cast<int>(kernels.size())};
  runtime::parallel_for(kernels.size(), [&](size_t i) {
    const runtime::Compiler::Image image = kernels[i].compiler.find_or_build(kernels[i].source);
    if (!image.cached) store.write(image.entry);
    const std::lock_guard lock(mutex);
    ++(image.cached ? progress.already_cached : progress.compiled);
    if (on_progress) on_progress(progress);
  });

  for (const WantedKernel& kernel : kernels) {
    if (store.find(kernel.compiler.key(kernel.source))) continue;
    throw Error(ErrorCode::kFile, "the kernels do not all fit in the cache's " +
                                      std::to_string(settings.max_cache_bytes) +
                                      " bytes: raise QRJIT_CACHE_MAX_SIZE");
  }
  return progress;
} catch (...) {
  runtime::rethrow_as_error();
}

std::string cache_folder() {
  const cache::Folder folder = cache::Folder::from_environment();
  if (!folder.usable()) throw Error(ErrorCode::kFile, folder.trouble());
  return folder.path().string();
}

uint64_t cache_max_bytes() { return runtime::Settings().max_cache_bytes; }

std::vector<CacheEntry> list_cache() try {
  std::vector<CacheEntry> entries;
  for (const cache::StoredFile& file : runtime::open_kernel_store({}).files()) {
    if (file.temporary) continue;
    CacheEntry& entry =
        entries.emplace_back(CacheEntry{file.path.string(), file.bytes, EntryState::kDamaged});
    if (const std::optional<cache::Entry> stored = cache::KernelStore::read(file.path)) {
      entry.state =
          stored->key.generator == runtime::generator_id() ? EntryState::kCurrent : EntryState::kOtherBuild;
      entry.kernel = stored->key.kernel.substr(0, stored->key.kernel.find(' '));
      entry.target = stored->key.target;
      entry.producer = stored->producer;
    }
  }
  return entries;
} catch (...) {
  runtime::rethrow_as_error();
}

Freed prune_cache(uint64_t max_bytes) try {
  const cache::KernelStore store = runtime::open_kernel_store({});
  const cache::Removed damaged = store.remove_damaged();
  const cache::Removed old = store.shrink_to(max_bytes);
  return {damaged.files + old.files, damaged.bytes + old.bytes};
} catch (...) {
  runtime::rethrow_as_error();
}

Freed clear_cache() try {
  const cache::Removed removed = runtime::open_kernel_store({}).clear();
  return {removed.files, removed.bytes};
} catch (...) {
  runtime::rethrow_as_error();
}

}  // namespace qrjit
