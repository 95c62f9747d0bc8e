#include "tests/contract/subjects.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "codegen/core/error.h"
#include "runtime/base/parallel.h"
#include "runtime/device/gpus.h"
#include "runtime/planning/config_text.h"
#include "runtime/planning/problem.h"
#include "templates/catalog.h"
#include "tests/contract/harness.h"

namespace qrjit::contract {
namespace {

// Ragged edges, whole tiles, several panels, wide and tall; few matrices and many.
constexpr const char* kSimulatorShapes =
    "5x7 3x32 2x40x9 5x150x7 5x7x50 3x19x45 2x70 1x131x67 1x300x36 1x1030x11";
constexpr const char* kGpuShapes =
    "300x7 20x32 5x90x20 99x300x6 99x6x300 3x9000x4 1000x70 40x176 200x100x170 3x512 1x1030 2x5000x70 "
    "1x40000x33";

bool is_default_kind(const PlanRequest& request) {
  return request.problem.scalar == Scalar::kF32 && request.options.range == Range::kDefault &&
         !request.options.portable;
}

bool adds_coverage(const PlanRequest& request, std::set<std::string>& covered) {
  const templates::Config config = runtime::parse_config(request.options.config);
  const std::string kind = config.name + (request.problem.scalar == Scalar::kF32 ? " f32 " : " f64 ") +
                           to_string(request.options.range) + " ";
  bool adds =
      request.options.range == Range::kDefault && covered.insert(kind + format_shape(request.problem)).second;
  for (const auto& [key, value] : config.params) {
    adds |= covered.insert(kind + key + "=" + std::to_string(value)).second;
    // The instruction sets differ in how blocks cooperate, which some parameter above 1 asks for.
    if (request.options.portable)
      adds |= covered.insert(kind + key + (value > 1 ? " several" : " one")).second;
  }
  return adds;
}

std::vector<PlanRequest> choose_subjects() {
  const char* chosen = std::getenv("QRJIT_TEST_SHAPES");
  std::istringstream shapes(chosen != nullptr ? chosen : on_gpu() ? kGpuShapes : kSimulatorShapes);
  const bool all = std::getenv("QRJIT_TEST_ALL_CANDIDATES") != nullptr;
  std::vector<PlanRequest> requests;
  std::set<std::string> covered;
  for (std::string shape; shapes >> shape;) {
    for (const auto& [scalar, range] : {std::pair(Scalar::kF32, Range::kDefault),
                                        {Scalar::kF32, Range::kFull},
                                        {Scalar::kF64, Range::kDefault}}) {
      Problem problem = parse_shape(shape);
      problem.scalar = scalar;
      for (const PlanRequest& request : candidates(problem, range)) {
        if (adds_coverage(request, covered) || all || (on_gpu() && is_default_kind(request)))
          requests.push_back(request);
      }
    }
  }
  return requests;
}

std::vector<templates::Config> configs(const templates::Problem& problem, const templates::Gpu& gpu) {
  std::vector<templates::Config> found = templates::candidate_configs(problem, gpu);
  for (const std::string& name : templates::template_names()) {
    if (std::ranges::count(found, name, &templates::Config::name) > 0) continue;
    try {
      found.push_back(templates::complete_config(problem, gpu, {name}));
    } catch (const codegen::Infeasible&) {
      continue;  // It does not take this shape.
    }
  }
  return found;
}

}  // namespace

std::vector<PlanRequest> candidates(const Problem& problem, Range range) {
  const templates::Problem planned = runtime::template_problem(runtime::resolve(problem), range);
  std::vector<PlanRequest> requests;
  for (const bool portable : {false, true}) {
    const templates::Gpu gpu = runtime::template_gpu(device().gpu(), portable);
    for (const templates::Config& config : configs(planned, gpu)) {
      requests.push_back(
          {problem, {.config = runtime::format_config(config), .portable = portable, .range = range}});
    }
    if (gpu.isa == codegen::Isa::kPortable) break;
  }
  return requests;
}

const std::vector<PlanRequest>& subjects() {
  static const std::vector<PlanRequest> requests = choose_subjects();
  return requests;
}

bool can_run(const std::string& text) {
  return text.find("wide") == std::string::npos || device().gpu().compute_capability == 90;
}

Plan plan_of(const std::string& text) {
  const PlanRequest request = parse_request(text);
  return {device(), request.problem, request.options};
}

void for_each_plan(const std::vector<PlanRequest>& requests,
                   const std::function<void(const Plan&, size_t)>& test) {
  ASSERT_FALSE(requests.empty());
  runtime::parallel_for(requests.size(), [&](size_t index) {
    SCOPED_TRACE(format_request(requests[index]));
    try {
      test(Plan(device(), requests[index].problem, requests[index].options), index);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  });
}

}  // namespace qrjit::contract
