// Operations that are made of several kernels.
#pragma once

#include <functional>

#include "templates/problem.h"
#include "templates/schedule.h"

namespace qrjit::templates {

using Planner = std::function<Schedule(const Problem& part)>;

// Each composition starts with `factor`, a schedule of its geqrf, and asks `plan` for its orgqr or ormqr.
Problem geqrf_of_qr(const Problem& problem);
Problem orgqr_of_qr(const Problem& problem);
// For a positive qr, `factor` leaves R's diagonal, packed, in its kR, and the orgqr takes Q's signs from
// there.
Schedule compose_qr(const Problem& problem, const Gpu& gpu, const Schedule& factor, const Planner& plan);

// For a template whose own kernels make a qr positive: what `make` gives, with room for R's diagonal as its
// tau. See pieces/signs.h.
Schedule with_room_for_signs(const Problem& problem, const Planner& make);
// For any other. `plain` is a schedule of the same qr with the signs left as they come.
Schedule compose_positive_qr(const Problem& problem, const Gpu& gpu, const Schedule& plain);

Problem geqrf_of_least_squares(const Problem& problem);
Schedule compose_least_squares(const Problem& problem, const Gpu& gpu, const Schedule& factor,
                               const Planner& plan);

// Clears the workspace's prefix with a kernel, where that is quicker than leaving it to the runtime.
Schedule with_own_clearing(Schedule schedule);

// With no reflectors Q is the identity, and there is nothing to configure.
bool is_trivial(const Problem& problem);
Schedule trivial_schedule(const Problem& problem, const Gpu& gpu);

}  // namespace qrjit::templates
