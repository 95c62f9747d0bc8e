// Which lane holds which element of a tensor-core operand, from the PTX ISA's "Matrix Fragments" sections.
// A lane is in a group of four. The group picks a row of A or C, or a column of B.
#pragma once

#include "runtime/device/sim/lanes.h"
#include "runtime/device/sim/numbers.h"
#include "runtime/device/sim/tensor_core.h"
#include "runtime/device/sim/text.h"

namespace qrjit::sim {

inline constexpr int kGroups = 8;
inline constexpr int kGroupLanes = 4;

inline void require_whole_warp(const Warp& warp) {
  if (warp.active == kAllLanes) return;
  fault(warp, warp.active, FaultKind::kMisuse,
        "all 32 lanes must run this, but only " + hex(warp.active) + " do");
}

// Of four registers of a 16x8 accumulator, the low bit of the index steps one column and the high bit 8 rows.
template <class Visit>
void for_accumulators(const Warp& warp, const Operand* registers, std::span<TileColumn> c, Visit visit) {
  for (size_t index = 0; index < c.size() / 2; ++index) {
    auto* values = lanes_of<float>(warp, registers[index]);
#pragma GCC unroll 32
    for (int lane = 0; lane < kLanes; ++lane) {
      visit(values[lane], c[index / 4 * 8 + lane % 4 * 2 + index % 2][lane / 4 + index / 2 % 2 * 8]);
    }
  }
}

inline void read_accumulators(const Warp& warp, const Operand* registers, std::span<TileColumn> c) {
  for_accumulators(warp, registers, c, [](float held, float& element) { element = held; });
}

inline void write_accumulators(const Warp& warp, const Operand* registers, std::span<TileColumn> c) {
  for_accumulators(warp, registers, c, [](float& held, float element) { held = element; });
}

// A register of halves as floats, eight consecutive values of k for each group.
template <auto kToFloat = half_to_float>
std::array<float, 2 * size_t{kLanes}> read_halves(const Warp& warp, Operand operand) {
  std::array<float, 2 * size_t{kLanes}> values;
  const uint16_t* halves = lanes_of<uint16_t>(warp, operand);
#pragma omp simd
  for (size_t i = 0; i < 2 * size_t{kLanes}; ++i) values[i] = kToFloat(halves[i]);
  return values;
}

// Of the registers of a 16xK operand A, the low bit of the index steps 8 rows and the high bit 8 columns.
template <auto kToFloat = half_to_float>
std::array<TileColumn, kHalfDepth> read_half_a(const Warp& warp, const Operand* registers) {
  std::array<TileColumn, kHalfDepth> a;
  for (int index = 0; index < 4; ++index) {
    const auto values = read_halves<kToFloat>(warp, registers[index]);
#pragma GCC unroll 64
    for (int i = 0; i < 2 * kLanes; ++i) a[i % 8 + index / 2 * 8][i / 8 + index % 2 * 8] = values[i];
  }
  return a;
}

}  // namespace qrjit::sim
