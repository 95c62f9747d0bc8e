#include "templates/registers/geometry.h"

#include <bit>

namespace qrjit::templates::registers {
namespace {

constexpr int kStepsPerLoop = 4;
// Of the 1,020 that a thread can have in registers.
constexpr int kMostHeldBytes = 800;
// That each lane holds. With less, an H100 would move a block's matrices faster than it can start blocks, so
// four warps share one. Otherwise that gains nothing.
constexpr int kLeastBytesOfALoneWarp = 64;
// With more, an SM would hold fewer than the eight warps that always have the registers. Only complex columns
// of over 48 rows, in a crew of 32, need more.
constexpr int kMostRetryBytes = 27 * 1024;
// Of a column that is retried in registers, which takes 64 of them. That costs nothing where a block is one
// warp, since an SM holds only 32 blocks. Four warps have the registers for half as much.
constexpr int kMostUnrolledParts = 8;
// A longer reflector is read again there.
constexpr int kMostKeptParts = 5;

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
      q_columns(problem.operation == Operation::kQr ? static_cast<int>(problem.q_columns()) : 0),
      steps(static_cast<int>(reflector_count(problem))),
      lanes(std::max<int>(config.get("panel_width"), std::bit_ceil<unsigned>(q_columns)) >>
            config.get("fold")),
      crews(takes_reflectors(problem) ? ceil_div(columns, lanes) : 1),
      steps_per_loop(std::min(kStepsPerLoop, lanes)) {
  const int slots = takes_reflectors(problem) ? 1 : slots_for(columns) + slots_for(sides);
  threads = std::max(lanes, slots * rows * entry_bytes() < kLeastBytesOfALoneWarp ? 128 : 32);
  if (takes_reflectors(problem)) return;
  // Pivoting leaves no growth, and least squares has no limit on its rows.
  retries = part == Type::kF32 && !problem.pivoting && sides == 0 && steps > 1;
  lay_out_image();
  if (!retries) return;
  const int retry_bytes = in_fp64().warp_smem_bytes();
  retries = retry_bytes <= std::max(kMostRetryBytes, warp_smem_bytes());
  lay_out_image(retries ? ceil_div(retry_bytes, 32 / lanes) : 0);
}

Geometry Geometry::in_fp64() const {
  Geometry wide = *this;
  wide.part = Type::kF64;
  wide.columns = std::max(columns, q_columns);
  const int most_unrolled = threads == 32 ? kMostUnrolledParts : kMostUnrolledParts / 2;
  wide.steps_per_loop = rows * parts <= most_unrolled ? 1 : kRowsPerTurn;
  wide.is_widened = true;
  wide.retries = false;
  for (wide.lanes = static_cast<int>(std::bit_ceil<unsigned>(wide.columns));; wide.lanes *= 2) {
    wide.lay_out_image();
    if (wide.lanes >= 32 || wide.smem_bytes() <= smem_bytes()) return wide;
  }
}

void Geometry::lay_out_image(int least_bytes) {
  const int per_access = std::max(16 / entry_bytes(), 2);
  image_ld = next_with_remainder(rows + std::max(steps_per_loop - 1, 1), per_access - 1, per_access);
  const int weight_bytes = retries ? rows * size_bytes(part) : 0;
  const int bytes =
      std::max((image_ld * (columns + sides) + 2 * steps) * entry_bytes() + weight_bytes, least_bytes);
  // The crews of a warp start in different banks, as far apart as their lanes reach.
  const int stagger = lanes * entry_bytes() < 128 ? std::max(lanes * entry_bytes(), 16) : 16;
  image_parts = next_with_remainder(bytes, stagger, 2 * stagger) / size_bytes(part);
}

Layout Geometry::layout(int height, int slots, Axis first) const {
  std::vector<Digit> digits = {{height, kRows, 1}, {slots, kColumns, lanes}};
  if (first == kColumns) std::swap(digits[0], digits[1]);
  return {digits, {{lanes, kColumns, 1}}};
}

void Geometry::for_steps(Kernel& k, int first, const std::function<void(const Value&)>& body) const {
  if (end_of_loop(first) == first + 1) return body(k.constant(Type::kI32, first));
  k.loop(first, end_of_loop(first), 1, body);
}

bool Geometry::keeps_reflector(const Layout& tile) const {
  if (is_widened) return tile.size(kRows) * parts <= kMostKeptParts;
  return (tile.registers() + tile.size(kRows)) * entry_bytes() <= kMostHeldBytes;
}

}  // namespace qrjit::templates::registers
