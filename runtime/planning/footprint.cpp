#include "runtime/planning/footprint.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "runtime/base/errors.h"

namespace qrjit::runtime {
namespace {

constexpr size_t kWorkspaceAlignment = 256;

void check_pointer(const Extent& extent, size_t alignment) {
  if (extent.bytes == 0) return;
  if (extent.begin == nullptr) throw invalid_argument(std::string("the ") + extent.name + " pointer is null");
  if ((address_of(extent.begin) & (alignment - 1)) != 0) {
    throw invalid_argument(std::string("the ") + extent.name + " pointer is not aligned to " +
                           std::to_string(alignment) + " bytes");
  }
}

size_t overwritable(Operation operation) {
  if (operation == Operation::kOrmqr || operation == Operation::kLeastSquares) return Footprint::kOperand;
  return operation == Operation::kGeqrf || operation == Operation::kOrgqr ? Footprint::kInput
                                                                          : Footprint::kCount;
}

}  // namespace

Footprint::Footprint(const Problem& problem, size_t workspace_bytes, bool has_residuals)
    : spans_(spans(problem)),
      element_bytes_(element_bytes(problem)),
      workspace_bytes_(workspace_bytes),
      real_bytes_(element_bytes_ / (is_complex(problem.scalar) ? 2 : 1)),
      residuals_bytes_(problem.operation == Operation::kLeastSquares ? problem.batch * problem.k * real_bytes_
                                                                     : 0),
      has_residuals_(has_residuals),
      writes_tau_(!takes_reflectors(problem)),
      pivoting_(problem.pivoting),
      overwritable_(overwritable(problem.operation)),
      can_work_in_place_(can_work_in_place(problem)) {
  if (!has_pointer_arrays(problem)) return;
  Problem first = problem;
  first.batch = 1;
  const Spans one = spans(without_pointer_arrays(first));
  const auto pointed = [](int64_t stride, size_t bytes) { return stride == kPointerArray ? bytes : 0; };
  pointed_bytes_ = {pointed(problem.input.batch_stride, one.input_bytes),
                    pointed(problem.operand.batch_stride, one.operand_bytes),
                    0,
                    pointed(problem.output.batch_stride, one.output_bytes),
                    pointed(problem.tau_stride, one.tau_bytes),
                    pointed(problem.r.batch_stride, one.r_bytes)};
}

Footprint::Extents Footprint::check(const Arguments& arguments) const {
  if (pivoting_ && spans_.status_bytes > 0 && std::isnan(arguments.rcond))
    throw invalid_argument("rcond is NaN");
  const size_t residuals_bytes = arguments.residuals == nullptr ? 0 : residuals_bytes_;
  if (residuals_bytes > 0 && !has_residuals_)
    throw invalid_argument("this plan has no residuals: see PlanInfo::has_residuals");
  Extents extents = {
      {{"input", arguments.input, spans_.input_bytes, false},
       {"operand", arguments.operand, spans_.operand_bytes, false},
       {"leading", arguments.leading, arguments.leading == nullptr ? 0 : spans_.pivots_bytes, false},
       {"output", arguments.output, spans_.output_bytes, true},
       {"tau", arguments.tau, spans_.tau_bytes, writes_tau_},
       {"R factor", arguments.r, spans_.r_bytes, true},
       {pivoting_ ? "rank" : "status", status(arguments),
        status(arguments) == nullptr ? 0 : spans_.status_bytes, true},
       {"pivots", arguments.pivots, spans_.pivots_bytes, true},
       {"residuals", arguments.residuals, residuals_bytes, true},
       check_workspace(arguments.workspace, arguments.workspace_bytes, workspace_bytes_)}};
  for (size_t i = 0; i < kWorkspace; ++i) {
    check_pointer(extents[i], i == kStatus || i == kPivots || i == kLeading ? sizeof(int32_t)
                              : i == kResiduals                             ? real_bytes_
                              : pointed_bytes_[i] > 0                       ? sizeof(void*)
                                                                            : element_bytes_);
  }
  if (can_work_in_place_ && extents[overwritable_].begin == arguments.output)
    extents[kOutput].bytes = std::max(extents[kOutput].bytes, std::exchange(extents[overwritable_].bytes, 0));
  for (size_t i = kOutput; i < kCount; ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (!conflict(extents[earlier], extents[i])) continue;
      throw invalid_argument(std::string("the ") + extents[earlier].name + " and the " + extents[i].name +
                             " overlap" +
                             (i == kOutput && earlier == overwritable_
                                  ? "; to work in place they need the same pointer and layout"
                                  : ""));
    }
  }
  return extents;
}

std::vector<Extent> Footprint::with_matrices(const Extents& extents) const {
  std::vector<Extent> all(extents.begin(), extents.end());
  for (size_t i = 0; i < kCount; ++i) {
    if (pointed_bytes_[i] == 0) continue;
    const bool in_place = i == kOutput && can_work_in_place_ && extents[overwritable_].bytes == 0;
    const size_t bytes = std::max(pointed_bytes_[i], in_place ? pointed_bytes_[overwritable_] : 0);
    const auto* pointers = static_cast<const void* const*>(extents[i].begin);
    for (const void* matrix : std::span(pointers, extents[i].bytes / sizeof(void*)))
      check_pointer(all.emplace_back(Extent{extents[i].name, matrix, bytes, extents[i].writable}),
                    element_bytes_);
  }
  return all;
}

Extent check_workspace(const void* workspace, size_t given_bytes, size_t needed_bytes) {
  if (given_bytes < needed_bytes) {
    throw invalid_argument("the workspace has " + std::to_string(given_bytes) +
                           " bytes, and the plan needs " + std::to_string(needed_bytes));
  }
  const Extent extent{"workspace", workspace, needed_bytes, true};
  check_pointer(extent, kWorkspaceAlignment);
  return extent;
}

}  // namespace qrjit::runtime
