#pragma once

#include "templates/general/columns.h"

namespace qrjit::templates::general {

// A geqrf, with or without pivoting.
Schedule factor_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry);
// An orgqr or an ormqr.
Schedule reflect_schedule(const Problem& problem, const Gpu& gpu, const Geometry& geometry);

double strip_microseconds(const Problem& problem, const Gpu& gpu, const Config& config);

// An unpivoted geqrf, an orgqr or an ormqr by the blocked template, between copies that give complex matrices
// the order that it needs.
std::vector<Config> blocked_configs(const Problem& problem, const Gpu& gpu);
double blocked_estimate(const Problem& problem, const Gpu& gpu, const Config& config);
Schedule blocked_schedule(const Problem& problem, const Gpu& gpu, const Config& config);

// A tall geqp3, whose rows are shared among `bands` blocks.
std::vector<Config> banded_configs(const Problem& problem, const Gpu& gpu);
double banded_estimate(const Problem& problem, const Gpu& gpu, const Config& config);
Schedule banded_schedule(const Problem& problem, const Gpu& gpu, const Config& config);

// Plans a geqrf, an orgqr or an ormqr.
using PartPlanner = std::function<Schedule(const Problem& part)>;

// The geqrf that an operation starts with, or else the operation itself.
Problem first_part(const Problem& problem);
// `factor` is a schedule of that part.
Schedule qr_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor, const PartPlanner& plan);
Schedule least_squares_schedule(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                                const PartPlanner& plan);

}  // namespace qrjit::templates::general
