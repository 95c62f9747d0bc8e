#include "runtime/device/sim/tensor_core.h"

#include <cstring>

#include "runtime/device/sim/dispatch.h"
#include "runtime/device/sim/numbers.h"

namespace qrjit::sim {
namespace {

constexpr int kKeptBits = 25;
constexpr int kExponentOfZero = -1000;  // A zero takes no part in the alignment.
constexpr int kMinFloatExponent = -126;

// By value, unlike std::max, which keeps a loop from being vectorised.
inline int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }

inline int32_t exponent_of(uint32_t bits, int32_t smallest) {
  const int32_t exponent = larger(static_cast<int32_t>(bits >> 23 & 0xFF) - 127, smallest);
  return bits << 1 == 0 ? kExponentOfZero : exponent;
}

template <class Real>
Real power_of_two(int32_t exponent) {
  if constexpr (std::is_same_v<Real, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>((exponent < 127 ? exponent : 127) + 127) << 23);
  } else {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
  }
}

// Toward zero, except that an overflow gives infinity and an underflow +0.
inline float truncate_to_float(double x) {
  const auto nearest = static_cast<float>(x);
  const double unless_huge = std::abs(x) < 0x1p128 ? std::abs(double{nearest}) : 0;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(nearest) - (unless_huge > std::abs(x) ? 1 : 0)) + 0.0F;
}

// Infinities and NaNs are set aside as zeros, and decide the result in a pass of their own.
template <int kCount>
struct Finite {
  // Returns whether it set any aside.
  bool take(const float* source, int32_t smallest_exponent) {
    uint32_t changed = 0;
#pragma omp simd reduction(| : changed)
    for (int i = 0; i < kCount; ++i) {
      const auto bits = std::bit_cast<uint32_t>(source[i]);
      const uint32_t kept = (bits & kFloatExponent) != kFloatExponent ? bits : 0;
      changed |= bits ^ kept;
      values[i] = std::bit_cast<float>(kept);
      exponents[i] = exponent_of(kept, smallest_exponent);
    }
    return changed != 0;
  }

  alignas(64) float values[kCount];
  alignas(64) int32_t exponents[kCount];
};

// `Real` holds any product exactly. An aligned product is below 2^27, so 16 of them fit in 32 bits.
template <class Real, int kDepth, int kMinExponent>
void multiply_add_tile(const Finite<kDepth * kTileRows>& a, bool special, const TileColumn* raw_a,
                       const float* raw_b, TileColumn* d) {
  Finite<kTileColumns * kDepth> b;
  Finite<kTileColumns * kTileRows> c;
  special |= b.take(raw_b, kMinExponent);
  special |= c.take(d->data(), kMinFloatExponent);

  alignas(64) int32_t tops[kTileColumns * kTileRows];
  alignas(64) int32_t products[kTileColumns * kTileRows];
  for (int column = 0; column < kTileColumns; ++column) {
#pragma omp simd
    for (int row = 0; row < kTileRows; ++row) {
      const int at = column * kTileRows + row;
      int32_t top = larger(c.exponents[at], 2 * kMinFloatExponent);
#pragma GCC unroll 16
      for (int k = 0; k < kDepth; ++k)
        top = larger(top, a.exponents[k * kTileRows + row] + b.exponents[column * kDepth + k]);
      const Real scale = power_of_two<Real>(kKeptBits - top);
      int32_t sum = 0;
#pragma GCC unroll 16
      for (int k = 0; k < kDepth; ++k) {
        sum +=
            static_cast<int32_t>(Real{a.values[k * kTileRows + row]} * b.values[column * kDepth + k] * scale);
      }
      tops[at] = top;
      products[at] = sum;
    }
  }
  alignas(64) float results[kTileColumns * kTileRows];
#pragma omp simd
  for (int at = 0; at < kTileColumns * kTileRows; ++at) {
    const auto addend = static_cast<int32_t>(c.values[at] * power_of_two<double>(kKeptBits - tops[at]));
    results[at] = truncate_to_float((static_cast<double>(products[at]) + addend) *
                                    power_of_two<double>(tops[at] - kKeptBits));
  }
  for (int at = 0; special && at < kTileColumns * kTileRows; ++at) {
    const int column = at / kTileRows;
    double sum = d[column][at % kTileRows];
    for (int k = 0; k < kDepth; ++k) sum += double{raw_a[k][at % kTileRows]} * raw_b[column * kDepth + k];
    if (!std::isfinite(sum)) results[at] = canonical(static_cast<float>(sum));
  }
  std::memcpy(d, results, sizeof(results));
}

template <class Real, int kDepth, int kMinExponent>
void multiply_add(const TileColumn* raw_a, const float* b, TileColumn* c, size_t columns) {
  Finite<kDepth * kTileRows> a;
  const bool special = a.take(raw_a->data(), kMinExponent);
  for (size_t column = 0; column < columns; column += kTileColumns) {
    multiply_add_tile<Real, kDepth, kMinExponent>(a, special, raw_a, b + column * kDepth, c + column);
  }
}

}  // namespace

void multiply_add_halves(const std::array<TileColumn, kHalfDepth>& a, const float* b,
                         std::span<TileColumn> c) {
  widely_vectorised<multiply_add<float, kHalfDepth, -14>>()(a.data(), b, c.data(), c.size());
}

void multiply_add_bf16(const std::array<TileColumn, kHalfDepth>& a, const float* b, std::span<TileColumn> c) {
  widely_vectorised<multiply_add<double, kHalfDepth, kMinFloatExponent>>()(a.data(), b, c.data(), c.size());
}

void multiply_add_tf32(const std::array<TileColumn, kTf32Depth>& a, const float* b, std::span<TileColumn> c) {
  widely_vectorised<multiply_add<double, kTf32Depth, kMinFloatExponent>>()(a.data(), b, c.data(), c.size());
}

}  // namespace qrjit::sim
