#pragma once

#include <array>

#include "codegen/primitives/memory.h"

// Tensor-core products of one warp, D (16x8) = A (16x16) B (16x8) + C, from FP16 into FP32.
//
// Operands are made of 8x8 blocks, one register a block. Lane 4g + t holds, of a block of A or of D, the
// elements (g, 2t) and (g, 2t + 1); of a block of B, the elements (2t, g) and (2t + 1, g). So the result of
// one product is laid out as the A of the next, and a block of A is also a block of the transpose's B.
namespace qrjit::codegen {

// Blocks in the order top left, bottom left, top right, bottom right.
using FragmentA = std::array<Value, 4>;
// Top, bottom.
using FragmentB = std::array<Value, 2>;
// The top block's two floats, then the bottom block's.
using Accumulator = std::array<Value, 4>;

Accumulator zero_accumulator(Kernel& k, Type type);
Accumulator mma(const FragmentA& a, const FragmentB& b, const Accumulator& c);

// The same with an inner dimension of 8, for FP64 or for FP32 that split_into_tf32() gave. A register holds
// one number: lane 4g + t has inner indices t (the left blocks of A, the top block of B) and t + 4.
Accumulator mma_wide(const FragmentA& a, const FragmentB& b, const Accumulator& c);
// FP64 with an inner dimension of 4: A's left blocks and B's top one.
Accumulator mma_shallow(const std::array<Value, 2>& a, const Value& b, const Accumulator& c);

// Reads four 8x8 blocks of FP16 from shared memory, transposed if asked. Lane 8i + r gives the address of
// row r of block i (PTX ISA, ldmatrix).
std::array<Value, 4> load_blocks(const Pointer& row, bool transpose);

// FP32 numbers as the sum of two FP16 numbers, which keeps 22 bits of those between 2^-3 and 2^15 and has an
// absolute error of 2^-25 below that.
struct Split {
  Value high;
  Value low;
};

Split split_pair(const Value& first, const Value& second);
// Two FP32 numbers below 2^111 as the sum of three pairs of BF16 numbers, largest first. That is exact down
// to 2^-110. Only the first is rounded, which leaves the others no bias in sign.
std::array<Value, 3> split_into_thirds(const Value& first, const Value& second);
// One FP32 number below 2^114 as the sum of two factors for mma_wide(), in four instructions.
Split split_into_tf32(const Value& x);

}  // namespace qrjit::codegen
