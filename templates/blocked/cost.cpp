// A model in microseconds, with constants read from the timelines of an H100 or fitted to its timings. It
// ranks configurations, and says where this template beats the others.

#include "templates/blocked/cost.h"

#include <cmath>

#include "templates/pieces/tile_qr.h"

namespace qrjit::templates {
namespace {

constexpr double kBytesPerMicrosecond = 2.5e6;
constexpr double kBytesPerMicrosecondPerSm = 4e4;
constexpr double kSlowFp64 = 25;
constexpr int64_t kMaxSampledSteps = 8;

// Time that more blocks do not shorten, and time for one block that they share.
struct Effort {
  Effort operator+(const Effort& other) const { return {latency + other.latency, work + other.work}; }
  Effort operator*(double times) const { return {latency * times, work * times}; }
  double on(double blocks) const { return latency + work / blocks; }

  double latency = 0;
  double work = 0;
};

class Model {
 public:
  Model(const Problem& problem, const Gpu& gpu, const BlockedGeometry& geometry)
      : problem_(problem),
        geometry_(geometry),
        shape_(geometry.shape),
        width_(shape_.width),
        bytes_(size_bytes(shape_.element)),
        fp64_cost_(gpu.has_fast_fp64 ? 1 : kSlowFp64),
        has_wgmma_(gpu.isa == Isa::kHopper),
        bytes_per_microsecond_(
            std::min(kBytesPerMicrosecondPerSm,
                     kBytesPerMicrosecond / static_cast<double>(geometry.teams * geometry.team))) {}

  double microseconds() const {
    const auto rounds = static_cast<double>(ceil_div(problem_.batch, geometry_.teams));
    const auto m = static_cast<double>(geometry_.rows);
    const auto n = static_cast<double>(problem_.n);
    if (geometry_.starts_with_tsqr) return rounds * (3 + tsqr());
    if (shape_.is_one_panel) return rounds * (1.6 + panel(m, n, 3).on(geometry_.team));

    double total = 12 + moving(m * n * (problem_.operation == Operation::kOrgqr ? 1 : 2)) / geometry_.team;
    // The last panels of a square have few rows, and in FP64 take many passes.
    if (shape_.element == Type::kF64 && shape_.work == BlockedShape::Work::kFactor &&
        m < n * shape_.parts + width_)
      total += 140;
    const int64_t samples = std::min(geometry_.blocks, kMaxSampledSteps);
    const double blocks_each = static_cast<double>(geometry_.blocks) / static_cast<double>(samples);
    for (int64_t i = 0; i < samples; ++i)
      total += blocks_each * step(std::floor((static_cast<double>(i) + 0.5) * blocks_each));
    return rounds * total;
  }

 private:
  double moving(double elements) const { return elements * bytes_ / bytes_per_microsecond_; }

  // The Gram matrix and the product with inv(U), which move the panel `passes` times in all.
  Effort panel(double rows, double columns, double passes) const {
    const double sums = std::min<double>(geometry_.team, rows / 64) * 0.029;
    const double arithmetic = rows * (width_ * width_ * 8.5e-6 * fp64_cost_ + width_ * 1.2e-4);
    return {5.2 + 0.076 * width_ + 0.0033 * width_ * width_ * std::sqrt(fp64_cost_) + sums,
            std::hypot(0.44 * arithmetic, moving(rows * columns * passes))};
  }

  // These constants are counted from the instructions, and an H100 takes about 1.2 times as long. Where FP64
  // is fast the Gram matrix is 5 to 8 times as quick, so there the time is raised until no search considers
  // it.
  double tsqr() const {
    const int rows = TileQr::rows(shape_.element, shape_.width);
    const auto n = static_cast<double>(problem_.n);
    const double node = 4 + 0.55 * n + moving(4 * rows * n);
    double total = node;
    for (int64_t left = geometry_.rows - shape_.width; left > rows - shape_.width;) {
      const int64_t nodes = ceil_div(left, rows);
      total += 4 + node * static_cast<double>(ceil_div(nodes, geometry_.team));
      left = nodes * shape_.width;
    }
    return total * (fp64_cost_ > 1 ? 1 : 8);
  }

  // Of V'C and C - V Y together, for two tiles of C and one of V.
  double product_microseconds() const {
    const double tiles = width_ * width_ / 4096;
    if (shape_.element == Type::kF64) return 0.3 + 4.2 * tiles * fp64_cost_;
    if (shape_.format == Format::kThirds) return 0.35 + 2.4 * tiles;
    if (shape_.format != Format::kHalves) return 0.4 + 5.8 * tiles;
    return 0.3 + (has_wgmma_ ? 1.2 : 3) * tiles;
  }

  Effort update(double rows, double columns, double panels) const {
    if (columns <= 0) return {};
    const double products = rows / width_ * std::ceil(columns / BlockedShape::kTaskColumns) * panels;
    const double memory = moving(rows * (3 * columns + 2 * panels * width_));
    return {3.5 + 6.2 * panels, std::hypot(0.9 * products * product_microseconds(), 0.84 * memory)};
  }

  double step(double block) const {
    const double first = block * shape_.block_panels * width_;
    const double panels =
        std::min<double>(shape_.block_panels, static_cast<double>(geometry_.panels) - first / width_);
    const double rows = static_cast<double>(geometry_.rows) - first;
    const double rest = static_cast<double>(problem_.n) - first / shape_.parts;
    const double narrow = shape_.panel_columns;
    const Effort panels_made = panel(rows, narrow, 4) * panels;
    if (shape_.work != BlockedShape::Work::kFactor) {
      const double columns = problem_.operation == Operation::kOrgqr ? rest : static_cast<double>(problem_.n);
      return (panels_made + update(rows, narrow, 1) * (0.5 * panels) + update(rows, columns, panels))
          .on(geometry_.team);
    }

    const double block_columns = panels * narrow;
    Effort chain = panels_made;
    for (int made = 1; made <= panels; ++made) {
      const double done = made * narrow;
      const double earlier = done - narrow;
      chain =
          chain +
          update(rows, std::min(rest, block_columns) - done + (rest > block_columns ? 0.28 * earlier : 0), 1);
    }
    const double near =
        geometry_.looks_ahead ? std::min(block_columns, rest - block_columns) : rest - block_columns;
    chain = chain + update(rows, near, panels);
    const Effort far = update(rows, rest - block_columns - near, panels);
    if (far.work == 0) return chain.on(geometry_.team);
    // The share of the blocks at which both queues end together. The kernel only guesses it.
    const double both = (chain.work + far.work) / geometry_.team + chain.latency;
    return 4.4 + 1.1 * (both + std::sqrt(both * both - 4 * chain.latency * far.work / geometry_.team)) / 2;
  }

  const Problem& problem_;
  const BlockedGeometry& geometry_;
  const BlockedShape& shape_;
  double width_;
  double bytes_;
  double fp64_cost_;
  bool has_wgmma_;
  double bytes_per_microsecond_;  // For each block.
};

}  // namespace

double blocked_microseconds(const Problem& problem, const Gpu& gpu, const BlockedGeometry& geometry) {
  return Model(problem, gpu, geometry).microseconds();
}

}  // namespace qrjit::templates
