// Counts what one warp does. A few warps take as long as its chain of steps, and many are bound by their
// instructions, by memory or by the starting of blocks. The constants are fitted to an H100.

#include "templates/registers/cost.h"

#include <cmath>

namespace qrjit::templates::registers {

double microseconds(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const double words = geometry.entry_bytes() / 4.0;
  const bool factors = !takes_reflectors(problem);
  const int slots = factors ? geometry.slots_for(geometry.columns) + geometry.slots_for(geometry.sides) : 1;
  const double held_words = slots * geometry.rows * words;
  const double chain = geometry.steps * (0.6 + 0.4 * words) * (problem.pivoting ? 3 : 1);
  double in_steps = 50 * chain;
  for (int j = 0; j < geometry.steps; ++j) {
    const int height = factors ? geometry.height(j - j % geometry.steps_per_loop) : geometry.rows;
    const int live = factors && !problem.pivoting ? slots - j / geometry.lanes : slots;
    const double fetch = factors ? 1.5 : 9;
    in_steps += height * words * (fetch + live * (2 * geometry.parts + (problem.pivoting ? 1 : 0)));
  }
  const bool forms_q = problem.operation == Operation::kQr && problem.mode != QrMode::kR;
  const double passes = forms_q ? 1.85 : 1;
  const double instructions = passes * in_steps + 10 * held_words;

  const auto blocks =
      static_cast<double>(ceil_div(problem.batch * geometry.crews, geometry.crews_per_block()));
  const double other_warps = std::max(std::ceil(blocks / gpu.sm_count) * geometry.threads / 128 - 1, 0.0);
  // The more registers a thread holds, the fewer warps hide each other's waits.
  const double arithmetic =
      0.031 * passes * chain + instructions * (0.00086 + 0.00044 * other_warps * (1 + held_words / 105));
  const double memory = (forms_q ? 3 : 2) * static_cast<double>(problem.batch * problem.m * problem.n) *
                        geometry.entry_bytes() / 2.8e6;
  return 2.3 + std::max(std::sqrt(std::hypot(arithmetic * arithmetic, memory * memory)), 0.0008 * blocks);
}

}  // namespace qrjit::templates::registers
