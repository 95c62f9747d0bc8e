#pragma once

#include "templates/general/columns.h"

namespace qrjit::templates::general {

// A geqrf, with or without pivoting.
Schedule factor_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry);
// An orgqr or an ormqr.
Schedule reflect_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry);

// An unpivoted geqrf, an orgqr or an ormqr by the blocked template, between copies that give complex matrices
// the order that it needs. Its configurations are known by their `team`.
std::vector<Config> blocked_configs(const Problem& problem, const Gpu& gpu);
double blocked_estimate(const Problem& problem, const Gpu& gpu, const Config& config);
Schedule blocked_schedule(const Problem& problem, const Gpu& gpu, const Config& config);

// Plans a geqrf, an orgqr or an ormqr.
using PartPlanner = std::function<Schedule(const Problem& part)>;

// The geqrf that an operation starts with, or else the operation itself.
Problem first_part(const Problem& problem);
// `factor` is a schedule of that part.
Schedule qr_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor, const PartPlanner& plan);
Schedule least_squares_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                                const PartPlanner& plan);

// Reflectors that are stored as LAPACK does.
struct Reflectors {
  Matrix h;
  Vector tau;
};

struct Product {
  Value count;    // Of reflectors, from the first.
  Value adjoint;  // Whether to multiply by Q' and not by Q.
  // If given, counts those that have been stored so far. Only for Q'.
  std::optional<Pointer> published;
  // If given, the slot that has the identity's j-th column is this plus j.
  std::optional<Value> diagonal;
};

// Multiplies the first `slots` columns of a strip by Q or Q'.
void multiply_by_q(Kernel& k, const Columns& columns, const Value& slots, const Reflectors& reflectors,
                   const Product& product);

}  // namespace qrjit::templates::general
