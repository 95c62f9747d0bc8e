// The number formats, without branches so that loops over them vectorise.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "runtime/device/sim/syntax.h"

namespace qrjit::sim {

inline constexpr uint32_t kFloatNan = 0x7FFF'FFFF;  // The only one that the GPU's arithmetic gives.
inline constexpr uint32_t kFloatExponent = 0x7F80'0000;
inline constexpr uint32_t kTf32Bits = 0xFFFF'E000;

inline float canonical(float x) { return std::isnan(x) ? std::bit_cast<float>(kFloatNan) : x; }
inline double canonical(double x) { return x; }

inline float flush_subnormal(float x) {
  return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0F, x) : x;
}

inline float half_to_float(uint16_t half) {
  const int32_t magnitude = half & 0x7FFF;
  const uint32_t rebias = magnitude >= 0x7C00 ? 224U << 23 : 112U << 23;
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13) + rebias;
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (half & 0x8000U) << 16);
}

inline float bf16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Rounds once, to nearest.
template <class Real>
uint16_t to_half(Real x) {
  const Real magnitude = std::abs(x) < Real{0x1p16} ? std::abs(x) : Real{0x1p16};
  const auto binade =
      std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(magnitude)) & kFloatExponent);
  // Adding this pushes out the bits that a half has no room for.
  const Real shifter =
      (binade > 0x1p-14F ? binade : 0x1p-14F) * (0x1p-10F / std::numeric_limits<Real>::epsilon());
  const auto rounded = static_cast<float>((magnitude + shifter) - shifter);
  const uint32_t normal = (std::bit_cast<uint32_t>(rounded) >> 13) - (112U << 10);
  const uint32_t subnormal = static_cast<int32_t>((rounded < 1.0F ? rounded : 1.0F) * 0x1p24F);
  const uint32_t sign = std::bit_cast<uint32_t>(static_cast<float>(x)) >> 16 & 0x8000;
  return std::isnan(x) ? 0x7FFF : sign | (rounded < 0x1p-14F ? subnormal : normal);
}

// Returns visit(T()) for the C++ type of a 16-, 32- or 64-bit integer type.
template <class Visit>
auto with_integer_type(Type type, Visit visit) {
  const bool is_signed = type.kind == Type::kSigned;
  if (type.bits == 64) return is_signed ? visit(int64_t{}) : visit(uint64_t{});
  if (type.bits == 32) return is_signed ? visit(int32_t{}) : visit(uint32_t{});
  return is_signed ? visit(int16_t{}) : visit(uint16_t{});
}

// The low bits of `bits` as a value of an integer type, extended to 64 bits.
inline uint64_t extend(uint64_t bits, Type type) {
  const uint64_t sign = type.kind == Type::kSigned ? 1ULL << (type.bits - 1) : 0;
  return ((bits & (~0ULL >> (64 - type.bits))) ^ sign) - sign;
}

}  // namespace qrjit::sim
