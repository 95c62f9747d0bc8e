#pragma once

#include "templates/problem.h"
#include "templates/schedule.h"

// The kernel that finds the matrices for a guarded schedule's twin (row_guard.h).
namespace qrjit::templates {

// The marks begin with a word for each block of the marking kernel, which says whether it has marked any. So
// nothing has to be zero before, and that kernel can clear the workspace for the others.
inline constexpr int kMarkingBlocks = 256;

// Puts it first, with the tests that the schedule's kernels need.
void add_marking(const Problem& problem, const Gpu& gpu, Schedule& schedule);

}  // namespace qrjit::templates
