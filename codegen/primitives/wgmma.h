#pragma once

#include <functional>

#include "codegen/primitives/mma.h"

// Hopper's tensor-core products of a warpgroup: four warps that start at a multiple of four.
namespace qrjit::codegen {

// A 16xN matrix of 16-bit numbers in shared memory, made of 8x8 blocks of 128 consecutive bytes (PTX ISA,
// "Matrix Descriptor Format", with no swizzle).
struct WgmmaOperand {
  Pointer start;
  int offset_bytes = 0;  // From there.
  int bytes_down = 0;    // From one block to the next.
  int bytes_across = 0;
  bool by_rows = false;  // Whether a block's rows are contiguous, or its columns.
};

enum class WgmmaType { kF16, kBf16 };

struct WgmmaTerm {
  FragmentA a;  // The warp's 16 of the 64 rows.
  WgmmaOperand b;
};

// The sum of the terms' products, from zero and in their order, as one Accumulator for every 8 columns.
// `meanwhile`, which must hold no other sum, runs beside them. It returns when the operands are no longer in
// use.
Values wgmma_sum(const std::vector<WgmmaTerm>& terms, WgmmaType type, int columns,
                 const std::function<void()>& meanwhile);

}  // namespace qrjit::codegen
