#pragma once

#include <cstdint>
#include <vector>

#include "codegen/core/generate.h"

namespace qrjit::templates {

// Every kernel parameter is 64 bits wide: an integer, or one of the call's buffers plus a byte offset.
struct Argument {
  // with_row_marks() turns kRowMarks into a part of the workspace. kRcond is no buffer, but the bits of a
  // double.
  enum class Kind {
    kInteger,
    kInput,
    kOutput,
    kTau,
    kWorkspace,
    kOperand,
    kR,
    kStatus,
    kRowMarks,
    kPivots,
    kLeading,
    kRcond,
    kResiduals
  };
  Kind kind = Kind::kInteger;
  int64_t value = 0;
};

struct Launch {
  int kernel = 0;       // Index into Schedule::kernels.
  uint32_t blocks = 1;  // Along x; a multiple of the kernel's cluster size.
  std::vector<Argument> arguments;
  // Programmatic dependent launch: the kernel may start before the previous one ends, and waits for it.
  bool overlaps_previous = false;
  // Cooperative launch: the blocks wait on each other, so all of them must be resident together.
  bool cooperative = false;
};

// Whether products are in split FP16, and by what they scale a column. Later ones keep less of a light row.
enum class Halves { kNone, kByNorm, kByLargestEntry };

// Everything one call does, in order, on one stream.
struct Schedule {
  std::vector<codegen::KernelSource> kernels;
  std::vector<Launch> launches;
  int64_t workspace_bytes = 0;  // The workspace is aligned to 256 bytes.
  int64_t zeroed_bytes = 0;     // This prefix of the workspace is cleared before the first launch.
  // A composition moves the cleared prefix and the rest apart, so no one argument may reach into both.

  Halves halves = Halves::kNone;
  bool shuns_steps = false;    // Whether the marks must show where rows fall suddenly.
  bool has_residuals = false;  // Whether least squares writes to kResiduals, unless that is null.
};

}  // namespace qrjit::templates
