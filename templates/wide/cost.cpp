// A model in microseconds on an H100, fitted to timings.

#include "templates/wide/cost.h"

#include <cmath>

#include "templates/wide/geometry.h"

namespace qrjit::templates {
namespace {

// The steps of one strip.
class Steps {
 public:
  Steps(const Problem& problem, const WideGeometry& geometry)
      : geometry_(geometry),
        sum_(geometry.team == 1        ? 0
             : geometry.is_cooperative ? 4.5
                                       : 1.1 + 0.071 * geometry.team),
        is_aligned_(problem.m % 4 == 0 && problem.n % 4 == 0) {}

  double moves() const {
    return 2.9 + (is_aligned_ ? 1.7 : 2.4) * geometry_.slots + sum_ + geometry_.peeled * (0.5 + sum_);
  }
  double update(int64_t panel) const {
    return 0.9 + sum_ + (geometry_.is_full_range() ? 1.4 : 0.62) * tiles(panel);
  }
  double panel(int64_t panel) const { return 12 + sum_ + 1.9 * tiles(panel); }

 private:
  // The most that one block has.
  double tiles(int64_t panel) const {
    return std::ceil(static_cast<double>(geometry_.row_tiles - panel) / geometry_.team);
  }

  const WideGeometry& geometry_;
  double sum_;
  bool is_aligned_;
};

double smooth_maximum(double a, double b) { return std::pow(std::pow(a, 4) + std::pow(b, 4), 0.25); }

}  // namespace

double wide_microseconds(const Problem& problem, const Gpu& gpu, const Config& config) {
  const WideGeometry geometry(problem, gpu, config);
  const Steps steps(problem, geometry);
  double work = static_cast<double>(geometry.strips) * steps.moves();
  double chain = 0;
  for (int64_t p = 0; p < geometry.panels; ++p) {
    work += steps.panel(p) + steps.update(p) * static_cast<double>(geometry.strips - p - 1);
    chain += steps.panel(p) + steps.update(p) + 2.8;
  }
  const auto batch = static_cast<double>(problem.batch);
  // A window begins a little before the last has ended.
  const double windows = std::ceil(batch / static_cast<double>(geometry.window(problem.batch)));
  return 5.8 + 2 * geometry.peeled +
         smooth_maximum(work * batch / geometry.teams, chain * (1 + 0.73 * (windows - 1)));
}

// No strip waits for another, and the last has the most to do.
std::optional<double> wide_q_microseconds(const Problem& problem, const Gpu& gpu, const Config& config) {
  const WideGeometry geometry(problem, gpu, config);
  const Steps steps(problem, geometry);
  const int64_t strips = geometry.q_strips;
  double longest = 0.85 * steps.moves();
  double work = static_cast<double>(strips) * longest;
  for (int64_t p = 0; p < geometry.panels; ++p) {
    work += 0.85 * steps.update(p) * static_cast<double>(strips - p);
    longest += 0.95 * steps.update(p);
  }
  return 3.5 + smooth_maximum(work * static_cast<double>(problem.batch) / geometry.teams, longest);
}

}  // namespace qrjit::templates
