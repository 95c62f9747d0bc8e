// Chooses a configuration: the pinned one, else the user's tuning, else a size class if those are wanted,
// else the shipped table, else the rule.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "qrjit/cache.hpp"
#include "runtime/planning/user_tuning.h"
#include "templates/problem.h"
#include "templates/schedule.h"

namespace qrjit::runtime {

// A plan before any of its kernels exists.
struct Blueprint {
  Problem problem;  // Resolved.
  PlanInfo info;
  templates::Schedule schedule;  // For a listed request, the last kernel is the one that fills the tables.
  double estimated_microseconds = 0;
};

// Completes a stored configuration, which may have outlived its template or one of its parameters.
std::optional<templates::Config> if_it_still_fits(const templates::Problem& problem,
                                                  const templates::Gpu& gpu, const std::string& text);

// Small matrices whose size is in the shipped table get no size class. So that they too can be warmed ahead,
// a batch takes the plan of the next of these, or of the last. For any other size it is empty.
std::set<int64_t> exact_batches(const templates::Problem& problem, const templates::Gpu& gpu);

// The usual size class's configuration, or none if the problem is better off without one.
std::optional<templates::Config> classed_config(templates::Problem problem, const templates::Gpu& gpu);

// With no `tuning`, the choice that a user who never swept would get without size classes.
Blueprint make_blueprint(const GpuInfo& gpu, const PlanRequest& request, const UserTuning* tuning);

// The blueprint for a plan that is about to be made, which the session records and logs.
Blueprint plan_in_session(Session& session, const PlanRequest& request);

}  // namespace qrjit::runtime
