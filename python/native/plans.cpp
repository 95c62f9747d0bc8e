// Problems and plans: getting them from the cache, running them, and choosing them.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "python/native/bindings.h"
#include "qrjit/tuning.hpp"

namespace qrjit::python {
namespace {

PlanCache& cache() { return PlanCache::shared(); }

Arguments to_arguments(const Addresses& addresses) {
  const auto [input, output, tau, operand, r, status, pivots, residuals] = addresses;
  return {.input = pointer(input),
          .output = pointer(output),
          .tau = pointer(tau),
          .operand = pointer(operand),
          .r = pointer(r),
          .status = static_cast<int32_t*>(pointer(status)),
          .pivots = static_cast<int32_t*>(pointer(pivots)),
          .rank = static_cast<int32_t*>(pointer(status)),
          .residuals = pointer(residuals)};
}

void execute_list(const ListPlan& plan, const std::vector<Addresses>& items, uintptr_t workspace,
                  uintptr_t stream) {
  std::vector<Arguments> arguments(items.size());
  std::ranges::transform(items, arguments.begin(), to_arguments);
  plan.execute(arguments, aligned_workspace(workspace), plan.workspace_bytes(), pointer(stream));
}

using LayoutTuple = std::tuple<bool, int64_t, int64_t>;

Layout to_layout(const LayoutTuple& layout) {
  const auto [row_major, ld, batch_stride] = layout;
  return {row_major ? Order::kRowMajor : Order::kColumnMajor, ld, batch_stride};
}

// The parameters are the fields of _problem.py's Problem.
void make_problem(Problem* self, int64_t batch, int64_t m, int64_t n, int scalar, const LayoutTuple& input,
                  int operation, std::optional<int64_t> k, const std::optional<LayoutTuple>& operand,
                  int mode, bool positive, bool left, bool transpose, bool pivoting) {
  new (self) Problem{.operation = static_cast<Operation>(operation),
                     .batch = batch,
                     .m = m,
                     .n = n,
                     .scalar = static_cast<Scalar>(scalar),
                     .input = to_layout(input),
                     .k = k.value_or(kImplied),
                     .operand = operand ? to_layout(*operand) : Problem{}.operand,
                     .mode = static_cast<QrMode>(mode),
                     .positive = positive,
                     .side = left ? Side::kLeft : Side::kRight,
                     .transpose = transpose,
                     .pivoting = pivoting};
}

void bind_execution(nb::module_& module) {
  nb::class_<Problem>(module, "Problem")
      .def("__init__", &make_problem, nb::arg("batch"), nb::arg("m"), nb::arg("n"), nb::arg("scalar"),
           nb::arg("layout"), nb::arg("operation"), nb::arg("k").none(), nb::arg("operand").none(),
           nb::arg("mode"), nb::arg("positive"), nb::arg("left"), nb::arg("transpose"), nb::arg("pivoting"));

  nb::class_<KeptPlan>(module, "Plan")
      .def_prop_ro("config", [](const KeptPlan& plan) { return plan.info().config; })
      .def_prop_ro("has_residuals", [](const KeptPlan& plan) { return plan.info().has_residuals; })
      .def_prop_ro("source", [](const KeptPlan& plan) { return to_string(plan.info().source); })
      .def_prop_ro("workspace_bytes",
                   [](const KeptPlan& plan) { return workspace_allocation_bytes(plan.workspace_bytes()); })
      .def(
          "execute",
          [](const KeptPlan& plan, const Addresses& addresses, uintptr_t workspace, uintptr_t stream,
             double rcond) { execute(plan, addresses, workspace, stream, rcond); },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("rcond") = Arguments{}.rcond, WithoutGil());
  nb::class_<ListPlan>(module, "ListPlan")
      .def_prop_ro("workspace_bytes",
                   [](const ListPlan& plan) { return workspace_allocation_bytes(plan.workspace_bytes()); })
      .def("execute", &execute_list, WithoutGil());

  module.def(
      "get_plan",
      [](int ordinal, const Problem& problem, bool captured) {
        return cache().get(ordinal, cache().completed({problem}), captured);
      },
      WithoutGil());
  module.def(
      "get_list_plan",
      [](int ordinal, const std::vector<Problem>& problems, bool captured) {
        return cache().get_list(ordinal, problems, captured);
      },
      WithoutGil());
  module.def("retire_plans", [] { cache().retire_all(); });
  module.def(
      "synchronize",
      [](int ordinal, uintptr_t stream) { cache().device(ordinal).synchronize(pointer(stream)); },
      WithoutGil());
}

// What `text` leaves out is as `defaults` says. Reflectors lie as geqrf leaves them, unless either says not.
PlanRequest read_request(const std::string& text, const std::string& defaults) {
  PlanRequest base = parse_request("1x1 " + defaults);
  const Operation operation = parse_request(text, base).problem.operation;
  if (operation == Operation::kOrgqr || operation == Operation::kOrmqr) {
    base = parse_request("1x1 " + defaults, {.problem = {.input = {Order::kColumnMajor}}});
  }
  return parse_request(text, base);
}

// Tries the first before it changes anything. A second is a qr, whose configuration is that of its geqrf.
void pin(int ordinal, const std::vector<PlanRequest>& requests, bool any_order, const std::string& config) {
  PlanRequest trial = requests.at(0);
  trial.options.config = config;
  if (!config.empty()) cache().get(ordinal, cache().completed(trial), false);
  for (const PlanRequest& request : requests) cache().pin(request.problem, any_order, config);
}

int warm(int ordinal, const std::vector<std::string>& models, std::vector<PlanRequest> requests, bool up_to) {
  std::vector<GpuInfo> gpus(models.size());
  std::ranges::transform(models, gpus.begin(), find_gpu);
  if (gpus.empty()) gpus.push_back(cache().device(ordinal).gpu());
  for (PlanRequest& request : requests) request = cache().completed(request);
  if (!up_to) return warm_cache(gpus, requests).compiled;
  std::vector<PlanRequest> classes;
  for (const GpuInfo& gpu : gpus) {
    for (const PlanRequest& bounds : requests)
      std::ranges::copy(requests_up_to(gpu, bounds), std::back_inserter(classes));
  }
  return warm_cache(gpus, classes).compiled;
}

nb::tuple to_python(const Candidate& candidate) {
  const char* outcome = candidate.outcome == Outcome::kTimed     ? "timed"
                        : candidate.outcome == Outcome::kDropped ? "dropped"
                                                                 : "wrong";
  return nb::make_tuple(candidate.config, outcome, candidate.microseconds);
}

nb::list run_sweep(int ordinal, const std::vector<PlanRequest>& requests, double budget_seconds,
                   int max_candidates, bool restart, const nb::callable& on_candidate) {
  std::vector<Problem> problems;
  for (const PlanRequest& request : requests) {
    const PlanOptions& options = request.options;
    if (options.range != Range::kDefault || options.portable || options.panel_width != 0 ||
        !options.config.empty()) {
      throw nb::value_error("a sweep's shapes cannot name a config, panel_width, portable or range");
    }
    problems.push_back(request.problem);
  }
  std::vector<SweepResult> results;
  {
    ReleasedGil no_gil;
    const auto report = [&](const Problem& problem, const Candidate& candidate) {
      // Also where Ctrl-C is noticed.
      no_gil.call_with_gil([&] { on_candidate(format_shape(problem), to_python(candidate)); });
    };
    results = sweep(cache().device(ordinal), problems,
                    {.budget_seconds = budget_seconds,
                     .max_candidates = max_candidates,
                     .restart = restart,
                     .on_candidate = report,
                     .range = cache().completed({}).options.range});
  }
  nb::list rows;
  for (const SweepResult& result : results) {
    nb::list candidates;
    for (const Candidate& candidate : result.candidates) candidates.append(to_python(candidate));
    rows.append(nb::make_tuple(format_shape(result.problem), result.default_config,
                               result.default_microseconds, result.best_config, result.best_microseconds,
                               result.complete, candidates));
  }
  return rows;
}

void bind_tuning(nb::module_& module) {
  nb::class_<PlanRequest>(module, "Request")
      .def("__init__", [](PlanRequest* self, const std::string& text, const std::string& defaults) {
        new (self) PlanRequest(read_request(text, defaults));
      });
  module.def(
      "requested_plan",
      [](int ordinal, const PlanRequest& request) {
        return cache().get(ordinal, cache().completed(request), false);
      },
      WithoutGil());
  module.def("pin", &pin, WithoutGil());
  module.def("warm", &warm, WithoutGil());
  module.def("sweep", &run_sweep);
  module.def("exchange_range",
             [](const std::string& name) { return to_string(cache().exchange_range(parse_range(name))); });
}

}  // namespace

void execute(const Plan& plan, const Addresses& addresses, uintptr_t workspace, uintptr_t stream,
             double rcond) {
  Arguments arguments = to_arguments(addresses);
  arguments.rcond = rcond;
  arguments.workspace = aligned_workspace(workspace);
  arguments.workspace_bytes = plan.workspace_bytes();
  plan.execute(arguments, pointer(stream));
}

void bind_plans(nb::module_& module) {
  bind_execution(module);
  bind_tuning(module);
}

}  // namespace qrjit::python
