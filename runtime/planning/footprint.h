#pragma once

#include <array>
#include <vector>

#include "qrjit/qrjit.hpp"
#include "runtime/device/backend.h"
#include "runtime/planning/problem.h"

namespace qrjit::runtime {

// The memory that a call of one problem touches, and the rules that its pointers must keep.
class Footprint {
 public:
  enum : size_t {
    kInput,
    kOperand,
    kLeading,
    kOutput,
    kTau,
    kR,
    kStatus,
    kPivots,
    kResiduals,
    kWorkspace,
    kCount
  };
  using Extents = std::array<Extent, kCount>;

  // `problem` is resolved.
  Footprint(const Problem& problem, size_t workspace_bytes, bool has_residuals = false);

  // Throws unless the arguments keep the rules, and allocates only then. What is overwritten in place counts
  // only as the output.
  Extents check(const Arguments& arguments) const;

  // With pivoting, the rank takes the place of the status.
  int32_t* status(const Arguments& arguments) const { return pivoting_ ? arguments.rank : arguments.status; }

  // Adds what the arrays of pointers among `extents` point to. Only for memory that the host can read.
  std::vector<Extent> with_matrices(const Extents& extents) const;

 private:
  // Of one matrix of each buffer that is an array of pointers, and otherwise 0.
  std::array<size_t, kCount> pointed_bytes_{};
  Spans spans_;
  size_t element_bytes_;
  size_t workspace_bytes_;
  size_t real_bytes_;
  size_t residuals_bytes_;
  bool has_residuals_;
  bool writes_tau_;
  bool pivoting_;
  size_t overwritable_;  // What the operation allows the output to be, or kCount.
  bool can_work_in_place_;
};

// Throws unless the workspace is large enough and aligned.
Extent check_workspace(const void* workspace, size_t given_bytes, size_t needed_bytes);

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Whether they share a byte, and at least one of them is written.
inline bool conflict(const Extent& a, const Extent& b) {
  return a.bytes > 0 && b.bytes > 0 && (a.writable || b.writable) &&
         (address_of(a.begin) - address_of(b.begin) < b.bytes ||
          address_of(b.begin) - address_of(a.begin) < a.bytes);
}

}  // namespace qrjit::runtime
