// Hopper's tensor-core arithmetic, as Khattak and Mikaitis ("Accurate Models of NVIDIA Tensor Cores") and the
// authors of MMA-Sim measured it.
//
// One instruction forms each element of D as a single sum of C and the exact products. A product's exponent
// is the sum of its factors', without normalising. Every term is truncated to 25 bits below the largest
// exponent, the terms are added exactly, and the total is truncated to a float.
#pragma once

#include <array>
#include <span>

namespace qrjit::sim {

inline constexpr int kTileRows = 16;
inline constexpr int kTileColumns = 8;
inline constexpr int kHalfDepth = 16;
inline constexpr int kTf32Depth = 8;

// A column of A or of C.
using TileColumn = std::array<float, kTileRows>;

// C += A B, for a multiple of eight columns. `b` holds a column of B after another. The operands must be
// FP16, BF16 or TF32 values.
void multiply_add_halves(const std::array<TileColumn, kHalfDepth>& a, const float* b,
                         std::span<TileColumn> c);
void multiply_add_bf16(const std::array<TileColumn, kHalfDepth>& a, const float* b, std::span<TileColumn> c);
void multiply_add_tf32(const std::array<TileColumn, kTf32Depth>& a, const float* b, std::span<TileColumn> c);

}  // namespace qrjit::sim
