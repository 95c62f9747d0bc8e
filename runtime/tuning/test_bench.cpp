#include "runtime/tuning/test_bench.h"

#include <algorithm>
#include <array>

#include "runtime/planning/problem.h"
#include "templates/code_evictor.h"

namespace qrjit::runtime {

TestBench::TestBench(const Device& device)
    : rig_(device),
      evictor_(device.session(), templates::code_evictor_kernel()),
      l2_filler_(device, device.kind() == DeviceKind::kCuda ? 2 * device.gpu().l2_bytes : 0) {}

void TestBench::prepare(const Problem& problem) {
  evict_code();  // If it cannot be built or run, that is no candidate's fault.
  rig_.load_repeating(problem, {.family = Family::kDense, .cond = 0});
  const auto keep = [&](Buffer& copy, const void* loaded, size_t bytes) {
    copy = {};  // The old and the new may not fit together.
    if (bytes == 0) return;
    copy = Buffer(rig_.device(), bytes);
    rig_.device().copy(copy.data(), loaded, bytes, rig_.stream());
  };
  const Arguments dense = rig_.arguments(0);
  const Spans sizes = spans(problem);
  keep(dense_input_, dense.input, sizes.input_bytes);
  keep(dense_operand_, dense.operand, sizes.operand_bytes);
  keep(dense_tau_, dense.tau, takes_reflectors(problem) ? sizes.tau_bytes : 0);
  rig_.device().synchronize(rig_.stream());

  const bool needs_full_rank = problem.operation == Operation::kLeastSquares && !problem.pivoting;
  rig_.load_repeating(problem, {.family = needs_full_rank ? Family::kDense : Family::kMixed, .cond = 2});
}

std::string TestBench::verify(const Program& program, CheckDepth depth) {
  rig_.reserve_workspace(program.workspace_bytes());
  rig_.poison();
  program.run(rig_.arguments(0), rig_.stream());
  const CheckReport report = rig_.check(depth, 1);
  return report.passed() ? "" : "matrix " + std::to_string(report.worst_matrix) + ": " + report.failure;
}

double TestBench::microseconds(const Program& program, int runs) {
  rig_.reserve_workspace(program.workspace_bytes());
  const Arguments call = timed_arguments();
  // The simulator has no caches, so there the second runs would tell nothing more.
  const size_t kinds = rig_.device().kind() == DeviceKind::kCuda ? 2 : 1;
  const size_t count = kinds * runs;
  while (events_.size() < 2 * count) events_.emplace_back(rig_.device());
  for (size_t run = 0; run < count; ++run) {
    if (run % kinds == 0) evict_code();
    rig_.device().fill(l2_filler_.data(), 0, l2_filler_.size(), rig_.stream());
    events_[2 * run].record(rig_.stream());
    program.run(call, rig_.stream());
    events_[2 * run + 1].record(rig_.stream());
  }
  const auto median_from = [&](size_t first) {
    std::vector<double> times;
    for (size_t run = first; run < count; run += kinds)
      times.push_back(events_[2 * run + 1].microseconds_since(events_[2 * run]));
    std::ranges::sort(times);
    return times[(runs - 1) / 2];
  };
  return (median_from(0) + median_from(kinds - 1)) / 2;
}

Arguments TestBench::timed_arguments() const {
  Arguments call = rig_.arguments(0);
  call.input = dense_input_.data();
  call.operand = dense_operand_.data();
  if (dense_tau_.size() > 0) call.tau = dense_tau_.data();
  return call;
}

void TestBench::evict_code() {
  if (rig_.device().kind() != DeviceKind::kCuda) return;
  const std::array arguments = {address_of(l2_filler_.data())};
  rig_.device().session().backend->launch({.kernel = &evictor_.load(),
                                           .blocks = static_cast<uint32_t>(rig_.device().gpu().sm_count),
                                           .arguments = arguments},
                                          rig_.stream());
}

}  // namespace qrjit::runtime
