#include "templates/registers/geometry.h"

#include <bit>

namespace qrjit::templates::registers {
namespace {

constexpr int kStepsPerLoop = 4;
// Of the 1,020 that a thread can have in registers.
constexpr int kMostHeldBytes = 800;

// The least number from `least` on that leaves this remainder.
int next_with_remainder(int least, int remainder, int modulus) {
  return round_up(least + modulus - remainder, modulus) - modulus + remainder;
}

}  // namespace

Geometry::Geometry(const Problem& problem, const Config& config)
    : part(value_type(problem.scalar)),
      parts(problem.complex ? 2 : 1),
      rows(std::max(static_cast<int>(problem.m), 2)),
      columns(static_cast<int>(problem.n)),
      sides(static_cast<int>(problem.right_hand_sides)),
      steps(static_cast<int>(reflector_count(problem))),
      lanes(std::max<int>(config.get("panel_width"), problem.operation == Operation::kQr
                                                         ? std::bit_ceil<unsigned>(problem.q_columns())
                                                         : 1) >>
            config.get("fold")),
      crews(takes_reflectors(problem) ? ceil_div(columns, lanes) : 1),
      threads(32 * config.get("warps")),
      steps_per_loop(std::min(kStepsPerLoop, lanes)) {
  if (takes_reflectors(problem)) return;
  const int per_access = std::max(16 / entry_bytes(), 2);
  image_ld = next_with_remainder(rows + std::max(steps_per_loop - 1, 1), per_access - 1, per_access);
  // The crews of a warp start in different banks, as far apart as their lanes reach.
  const int bytes = (image_ld * (columns + sides) + 2 * steps) * entry_bytes();
  const int stagger = lanes * entry_bytes() < 128 ? std::max(lanes * entry_bytes(), 16) : 16;
  image_parts = next_with_remainder(bytes, stagger, 2 * stagger) / size_bytes(part);
}

Layout Geometry::layout(int height, int slots, Axis first) const {
  std::vector<Digit> digits = {{height, kRows, 1}, {slots, kColumns, lanes}};
  if (first == kColumns) std::swap(digits[0], digits[1]);
  return {digits, {{lanes, kColumns, 1}}};
}

bool Geometry::keeps_reflector(const Layout& tile) const {
  return (tile.registers() + tile.size(kRows)) * entry_bytes() <= kMostHeldBytes;
}

}  // namespace qrjit::templates::registers
