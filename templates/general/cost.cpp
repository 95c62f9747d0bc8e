#include <cmath>

#include "templates/general/kernels.h"

namespace qrjit::templates::general {
namespace {

constexpr double kCyclesPerMicrosecond = 1750;
constexpr double kSlowFp64 = 64;
// The median of the measured times over the counted ones.
constexpr double kInMemoryShortfall = 1.8;
// From one strip's last reflector to the next strip's first, fitted to an H100.
constexpr double kHandOverMicroseconds = 6;

double real(int64_t count) { return static_cast<double>(count); }

double in_memory(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const bool factors = !takes_reflectors(problem);
  const double steps = real(reflector_count(problem));
  const double rows = real(problem.m) - steps / 2;
  const bool shares_steps = factors && !problem.pivoting && geometry.strips > 1;
  const double columns = real(geometry.width) * (factors && !shares_steps ? 0.6 : 1);

  // A reflector meets a strip in rounds, of a column for each crew.
  const double rounds = std::ceil(columns * geometry.lanes / geometry.threads());
  const double runs = std::ceil(rows / geometry.lanes / 4);
  const double sum = 0.02 * std::log2(geometry.lanes) + (geometry.lanes > 32 ? 0.1 : 0);
  const double wait = rounds * (0.05 + sum + runs * (geometry.resident ? 0.08 : 0.8));
  const double busy_warps = std::ceil(columns * geometry.lanes / 32);
  const double issue =
      busy_warps * (0.01 + sum / 20 + runs * geometry.element.bytes() * 0.003) * (geometry.resident ? 1 : 4);
  const double fetch = geometry.depth > 0 ? 1 / real(geometry.depth) : 0;
  const double make = factors ? 0.3 + (geometry.warps > 1 ? 0.15 : 0) + (geometry.cooperative ? 3 : 0) : 0;

  const double sharing = std::ceil(real(geometry.blocks) / gpu.sm_count);
  const double step = std::max(wait + fetch, sharing * issue);
  const double turns = real(ceil_div(problem.batch * geometry.strips, geometry.blocks));
  if (!shares_steps) return 3 + turns * (3 + steps * (make + step));
  const double chain = steps * (make + 1.5 * step) + 4 * real(geometry.strips);
  return 3 + std::max(chain, turns * (3 + steps * step / 2 + real(geometry.width) * make));
}

double in_registers(const Problem& problem, const Gpu& gpu, const Geometry& geometry) {
  const bool factors = !takes_reflectors(problem);
  const double steps = real(reflector_count(problem));
  const double words = geometry.element.bytes() / 4.0;
  const bool is_fp64 = geometry.element.part == Type::kF64;
  const double fma = geometry.element.parts * (!is_fp64 ? 1 : gpu.has_fast_fp64 ? 2 : kSlowFp64);
  const double rows =
      std::min<double>(geometry.lane_rows, (real(problem.m) - steps / 2) / geometry.lanes + 2);
  const double levels = std::log2(geometry.lanes);
  const double sharing = std::ceil(real(geometry.blocks) / gpu.sm_count);

  // A step in which each warp issues so many instructions and waits so many cycles.
  const auto step = [&](double instructions, double wait, double blocks) {
    const double alone = wait + instructions * std::max(1.0, geometry.warps / 4.0);
    return std::hypot(alone, (blocks - 1) * instructions * geometry.warps / 4 * 1.4) / kCyclesPerMicrosecond;
  };
  const auto applying = [&](double slots) {
    return 30 + geometry.lane_rows * words / 2 +
           slots * (2 * rows * geometry.element.parts * fma + words * 2 * std::min(levels, 3.0));
  };
  const double apply_wait = 120 + 30 * levels;
  const double make_wait = (is_fp64 ? 800 : 550) + 30 * levels;
  const double making = 60 + 12.0 * geometry.lane_rows * geometry.lanes / geometry.threads();
  const double moving = 2 + sharing * real(geometry.width * problem.m) * words / 6000;
  const double turns = real(ceil_div(problem.batch * geometry.strips, geometry.blocks));
  const double follow = step(applying(geometry.slots), apply_wait, sharing);
  if (!factors)
    return 3 + turns * (moving + steps * (follow + 1.0 / real(geometry.depth)) *
                                     (problem.operation == Operation::kOrgqr ? 0.7 : 1));
  if (problem.pivoting) {
    const double norms = 80 + geometry.slots * rows * fma;
    return 3 + turns * (moving + steps * (step(applying(geometry.slots) + making + norms,
                                               apply_wait + make_wait + 200, sharing) +
                                          (geometry.cooperative ? 2.7 : 0)));
  }
  const double leading =
      applying(geometry.slots * (1 - std::min(steps / real(geometry.width), 1.0) / 2) + 0.5) + making;
  const double lead = step(leading, apply_wait + make_wait, sharing);
  const double work = turns * (moving + std::min(steps, real(geometry.width)) * lead +
                               (geometry.strips > 1 ? steps / 2 * (follow + 1.0 / real(geometry.depth)) : 0));
  if (geometry.strips == 1) return 3 + work;
  // The strip that leads shares its SM with strips that follow.
  const double chain =
      moving + steps * lead +
      steps / real(geometry.width) * (kHandOverMicroseconds + std::min(8.0, real(geometry.width)) * follow);
  return 3 + std::hypot(chain, work);
}

}  // namespace

double strip_microseconds(const Problem& problem, const Gpu& gpu, const Config& config) {
  const Geometry geometry(problem, gpu, config);
  if (geometry.blocks == 0) return 0;
  return geometry.held ? in_registers(problem, gpu, geometry)
                       : kInMemoryShortfall * in_memory(problem, gpu, geometry);
}

}  // namespace qrjit::templates::general
