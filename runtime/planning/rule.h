// Plans for shapes that the user has not swept: a table of measured winners, and a rule for the rest.
//
// The rule is the cost model, corrected by its mean error on the nearest measurements of the same template:
// nearest in shape (batch, rows and columns) and in parameters, all on a log scale. It knows no template or
// parameter by name. For a template that was never measured, the cost model remains.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/planning/shortlist.h"
#include "templates/problem.h"

namespace qrjit::runtime {

struct Shape {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;

  auto operator<=>(const Shape&) const = default;
};

struct Rule {
  struct Correction {
    int config = 0;  // Index into `configs`.
    // Of the measured time over the cost model's, less the mean of that over the shape's candidates: what
    // they share cannot change the choice among them.
    double log_ratio = 0;
  };
  struct MeasuredShape {
    Shape shape;
    int best = 0;  // Index into `configs`.
    std::vector<Correction> corrections;
  };

  codegen::Isa isa = codegen::Isa::kHopper;
  int sm_count = 0;
  int shortlist_length = kShortlistLength;  // It chooses among as many candidates as were measured.
  std::vector<templates::Config> configs;
  std::vector<MeasuredShape> shapes;

  // It was measured on the default FP32 geqrf, with one instruction set.
  bool applies_to(const templates::Problem& problem, const templates::Gpu& gpu) const;

  // Empty unless this shape was measured, with this many SMs.
  std::string measured_best(const templates::Problem& problem, const templates::Gpu& gpu) const;

  // With times for comparing them with each other.
  std::vector<Estimate> corrected(const Shape& shape, std::vector<Estimate> candidates) const;
  // The index of the candidate that is predicted to be the fastest.
  size_t pick(const Shape& shape, const std::vector<Estimate>& candidates) const;
  // The problem's shortlist with those times, the fastest first.
  std::vector<Estimate> ranking(const templates::Problem& problem, const templates::Gpu& gpu) const;
};

// The text of runtime/tuning/data/hopper.rule. Empty text is a rule that applies to nothing.
std::string format_rule(const Rule& rule);
Rule parse_rule(std::string_view text);

const Rule& shipped_rule();

}  // namespace qrjit::runtime
