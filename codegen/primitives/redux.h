#pragma once

#include "codegen/core/kernel.h"

namespace qrjit::codegen {

// The largest of a whole warp's signed 32-bit integers, in one instruction (PTX ISA, redux.sync).
inline Value warp_max(const Value& x) {
  constexpr int kAllLanes = -1;
  return x.kernel().intrinsic("llvm.nvvm.redux.sync.max", {Type::kI32}, {x, kAllLanes})[0];
}

}  // namespace qrjit::codegen
