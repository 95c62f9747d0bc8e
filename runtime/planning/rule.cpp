#include "runtime/planning/rule.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "runtime/planning/config_text.h"

namespace qrjit::runtime {
namespace {

// A doubling of the batch changes the best plan less than a doubling of the rows or columns.
constexpr double kBatchWeight = 0.6;
// However two values of one parameter differ, the other parameters still count.
constexpr double kMaxParameterOctaves = 2;
constexpr size_t kNeighbours = 5;

double octaves(double a, double b) { return std::abs(std::log2(a / b)); }

Shape shape_of(const templates::Problem& problem) { return {problem.batch, problem.m, problem.n}; }

double shape_distance(const Shape& a, const Shape& b) {
  const auto apart = [&](int64_t Shape::*size) {
    return octaves(static_cast<double>(a.*size), static_cast<double>(b.*size));
  };
  return std::hypot(kBatchWeight * apart(&Shape::batch), apart(&Shape::m), apart(&Shape::n));
}

// A parameter that a shape does not have counts as zero.
double config_distance(const templates::Config& a, const templates::Config& b) {
  double distance = 0;
  const auto add = [&](int x, int y) {
    if (x != y)
      distance += std::min(kMaxParameterOctaves, octaves(std::max<double>(x, 0.5), std::max<double>(y, 0.5)));
  };
  for (const auto& [key, value] : a.params) {
    const auto other = b.params.find(key);
    add(value, other == b.params.end() ? 0 : other->second);
  }
  for (const auto& [key, value] : b.params) {
    if (!a.params.contains(key)) add(0, value);
  }
  return distance;
}

double log_correction(const Rule& rule, const std::vector<double>& shape_distances,
                      const templates::Config& config) {
  std::vector<std::optional<double>> config_distances;  // To those of the same template.
  for (const templates::Config& other : rule.configs)
    config_distances.push_back(other.name == config.name ? std::optional(config_distance(config, other))
                                                         : std::nullopt);
  std::vector<std::pair<double, double>> neighbours;  // Distance and log ratio.
  for (size_t i = 0; i < rule.shapes.size(); ++i) {
    for (const auto& [index, log_ratio] : rule.shapes[i].corrections) {
      if (config_distances[index])
        neighbours.emplace_back(shape_distances[i] + *config_distances[index], log_ratio);
    }
  }
  if (neighbours.empty()) return 0;
  const size_t nearest = std::min(neighbours.size(), kNeighbours);
  std::ranges::partial_sort(neighbours, neighbours.begin() + nearest);
  neighbours.resize(nearest);

  double sum = 0;
  double weights = 0;
  for (const auto& [distance, log_ratio] : neighbours) {
    const double weight = std::exp(-distance);
    sum += weight * log_ratio;
    weights += weight;
  }
  return sum / weights;
}

}  // namespace

bool Rule::applies_to(const templates::Problem& problem, const templates::Gpu& gpu) const {
  return !shapes.empty() && gpu.isa == isa && problem.scalar == templates::Scalar::kF32 &&
         problem.operation == templates::Operation::kGeqrf && !problem.full_range &&
         !templates::is_general(problem);
}

std::string Rule::measured_best(const templates::Problem& problem, const templates::Gpu& gpu) const {
  const auto found = std::ranges::find(shapes, shape_of(problem), &MeasuredShape::shape);
  return found == shapes.end() || gpu.sm_count != sm_count ? "" : format_config(configs[found->best]);
}

std::vector<Estimate> Rule::corrected(const Shape& shape, std::vector<Estimate> candidates) const {
  std::vector<double> distances;
  for (const MeasuredShape& measured : shapes) distances.push_back(shape_distance(shape, measured.shape));
  for (Estimate& candidate : candidates)
    candidate.microseconds *= std::exp(log_correction(*this, distances, candidate.config));
  return candidates;
}

size_t Rule::pick(const Shape& shape, const std::vector<Estimate>& candidates) const {
  const std::vector<Estimate> times = corrected(shape, candidates);
  return std::ranges::min_element(times, {}, &Estimate::microseconds) - times.begin();
}

std::vector<Estimate> Rule::ranking(const templates::Problem& problem, const templates::Gpu& gpu) const {
  std::vector<Estimate> times = corrected(shape_of(problem), shortlist(problem, gpu, shortlist_length));
  std::ranges::stable_sort(times, {}, &Estimate::microseconds);
  return times;
}

}  // namespace qrjit::runtime
